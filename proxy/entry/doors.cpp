#include "proxy/entry/doors.hpp"

#include <future>

#include "base/log.hpp"
#include "proxy/entry/dns.hpp"
#include "proxy/entry/entry.hpp"
#include "proxy/logbook.hpp"
#include "proxy/refusal_response.hpp"

namespace keyweir {
namespace {

std::map<std::string, SandboxListener> listeners_of(const Roster& roster) {
  std::map<std::string, SandboxListener> listeners;
  for (const auto& [name, box] : roster.boxes) {
    for (const SandboxListener& listener : box->listeners) listeners.emplace(listener.key(), listener);
  }
  return listeners;
}

// A listener that names no box is for the setup's own.
Worker* worker_behind(Crew& crew, const SandboxListener& listener) {
  return crew.worker_of(listener.box.empty() ? crew.roster().own_box : listener.box);
}

}  // namespace

void run_on(EventLoop& loop, const std::function<void()>& work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(work);
  std::future<void> done = task->get_future();
  loop.mailbox()->post([task] { (*task)(); });
  done.get();
}

Doors::Doors(const std::vector<std::unique_ptr<Crew>>& crews, std::optional<std::vector<uid_t>> users)
    : crews_(crews), users_(std::move(users)) {
  if (!users_) return;
  users_->insert(users_->begin(), {::geteuid(), 0});
  peers_.emplace();
}

Doors::Sockets Doors::bind(Door door, std::string_view address, bool allow_remote) const {
  Sockets sockets{listen_on(address, allow_remote)};
  const std::optional<HostPort>& place = sockets.stream.place;
  if (!place && (door == Door::transparent || door == Door::dns))
    throw UserError(sockets.stream.name + ": this listener needs HOST:PORT");
  if (place && door == Door::dns) sockets.datagrams = bind_datagrams(*place);
  // The others lead to no secret.
  sockets.checks_user = users_ && place && (door == Door::proxy || door == Door::transparent);
  if (sockets.checks_user && !is_on_own_loopback(sockets.stream.socket.get())) {
    throw UserError(sockets.stream.name +
                    ": this system does not say which user a connection comes from; listen on unix:PATH, or "
                    "add --allow-remote to serve every user");
  }
  return sockets;
}

void Doors::open(Door door, Sockets sockets) {
  Listener& listener =
      fixed_.emplace_back(Listener{std::make_shared<SandboxListener>(SandboxListener{"", door, ""})});
  run_on(crews_.front()->loop(), [&] { start(listener, std::move(sockets)); });
}

void Doors::guard(const HostPort& place) {
  guarded_.push_back(place);
  for (const auto& crew : crews_) run_on(crew->loop(), [&] { crew->set_own_listeners(own_listeners()); });
}

OwnListeners Doors::own_listeners() const {
  OwnListeners all;
  const auto add = [&](const HostPort& place) {
    all.emplace(place.port, place.host.address().value().unwrapped());
  };
  for (const HostPort& place : guarded_) add(place);
  for (const auto& [key, listener] : of_sandboxes_) {
    if (listener.place) add(*listener.place);
  }
  return all;
}

Doors::NewSockets Doors::prepare(const Roster& roster, bool allow_remote,
                                 std::vector<std::string>& problems) const {
  problems.clear();
  NewSockets added;
  for (const auto& [key, wanted] : listeners_of(roster)) {
    if (of_sandboxes_.contains(key)) continue;
    try {
      added.emplace(key, bind(wanted.door, wanted.address, allow_remote));
    } catch (const UserError& error) {
      problems.push_back("the sandbox '" + wanted.box + "': " + error.what());
    }
  }
  return added;
}

std::vector<SandboxListener> Doors::change_to(const std::shared_ptr<const Roster>& roster, NewSockets added) {
  const auto wanted = listeners_of(*roster);
  for (const auto& [key, sockets] : added) of_sandboxes_[key].place = sockets.stream.place;
  const auto use_roster = [&](Crew& crew) {
    crew.set_own_listeners(own_listeners());
    crew.use(roster);
  };
  // The crew that accepts is the last to change, so the others know each box that it deals them.
  for (const auto& crew : std::span(crews_).subspan(1)) run_on(crew->loop(), [&] { use_roster(*crew); });
  std::vector<SandboxListener> opened;
  run_on(crews_.front()->loop(), [&] {
    std::erase_if(of_sandboxes_, [&](const auto& entry) {
      if (wanted.contains(entry.first)) return false;
      for (const auto& close : entry.second.closers) close();
      return true;
    });
    for (auto& [key, listener] : of_sandboxes_)
      listener.owner = std::make_shared<SandboxListener>(wanted.at(key));
    use_roster(*crews_.front());
    for (auto& [key, sockets] : added) {
      opened.push_back({wanted.at(key).box, wanted.at(key).door, sockets.stream.name});
      start(of_sandboxes_[key], std::move(sockets));
    }
  });
  // By the second visit the first crew has closed the old sockets, and no crew needs to guard them.
  for (const auto& crew : crews_) run_on(crew->loop(), [&] { crew->set_own_listeners(own_listeners()); });
  return opened;
}

void Doors::start(Listener& listener, Sockets sockets) {
  Crew& crew = *crews_.front();
  if (sockets.datagrams) {
    listener.closers.push_back(serve_dns_datagrams(crew.lobby().runtime(), std::move(sockets.datagrams),
                                                   [&] { return worker_behind(crew, *listener.owner); }));
  }
  if (sockets.stream.socket) {
    listener.closers.push_back(
        accept_connections(crew.loop(), std::move(sockets.stream),
                           [this, &listener, checks_user = sockets.checks_user && users_](Descriptor socket) {
                             if (!checks_user || admits_user(socket, listener.owner->door))
                               deal(std::move(socket), listener.owner);
                           }));
  }
}

// Turns any other away, as nobody's, so that a stranger uses up nothing of a box's.
bool Doors::admits_user(Descriptor& socket, Door door) {
  const auto redirected_from = door == Door::transparent ? original_destination(socket.get()) : std::nullopt;
  const PeerUsers::Verdict verdict = peers_->check(socket.get(), redirected_from, *users_);
  if (verdict == PeerUsers::Verdict::listed) return true;
  // One that has left without a word, such as a health check, made no request.
  char first = 0;
  if (verdict == PeerUsers::Verdict::gone && ::recv(socket.get(), &first, 1, MSG_PEEK) <= 0) return false;
  if (verdict == PeerUsers::Verdict::other && !std::exchange(has_named_the_cure_, true))
    log_line("another user of this machine was refused; `serve --allow-user NAME` admits one");
  Refusal refusal{
      RefusalCode::unknown_sandbox,
      "This proxy serves only the user who runs it. `keyweir serve --allow-user NAME` admits another."};
  refusal.status = 403;
  Worker& lobby = crews_.front()->lobby();
  auto channel = std::make_unique<Channel>(lobby.runtime(), std::move(socket));
  const bool can_answer = channel->count_toward(turned_away_).try_set(1);
  log_refused_connection(lobby, refusal, std::nullopt, can_answer ? refusal.status : 0);
  if (can_answer) refuse_connection(std::move(channel), refusal);
  return false;
}

void Doors::deal(Descriptor socket, const std::shared_ptr<const SandboxListener>& owner) {
  Crew& crew = *crews_[next_crew_++ % crews_.size()];
  if (&crew == crews_.front().get()) return admit(crew, std::move(socket), *owner);
  crew.loop().mailbox()->post([this, &crew, owner, owned = std::make_shared<Descriptor>(std::move(socket))] {
    admit(crew, std::move(*owned), *owner);
  });
}

void Doors::admit(Crew& crew, Descriptor socket, const SandboxListener& owner) {
  const bool logs_in = owner.box.empty() && owner.door == Door::proxy && crew.roster().asks_for_login;
  const std::string proof = owner.box.empty() ? "" : owner.key();
  Worker* worker = logs_in ? &crew.lobby() : worker_behind(crew, owner);
  if (worker == nullptr || !worker->snapshot()->stands_by(proof)) return;  // a reload came in between

  auto channel = std::make_unique<Channel>(worker->runtime(), std::move(socket));
  if (logs_in && crew.admit_to_lobby(*channel)) return enter_unidentified(crew, std::move(channel));
  if (!logs_in && crew.seat(*channel, *worker, proof)) {
    const auto entrance = owner.door == Door::proxy ? enter_as_proxy_client
                          : owner.door == Door::dns ? serve_dns_stream
                                                    : enter_redirected;
    return entrance(*worker, std::move(channel));
  }
  const Refusal refusal = too_many_connections();
  const bool can_answer = channel->count_toward(turned_away_).try_set(1) && owner.door != Door::dns;
  log_refused_connection(*worker, refusal, std::nullopt, can_answer ? refusal.status : 0);
  if (can_answer) refuse_connection(std::move(channel), refusal);
}

}  // namespace keyweir
