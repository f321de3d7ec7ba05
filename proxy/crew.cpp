#include "proxy/crew.hpp"

namespace keyweir {
namespace {

constexpr std::size_t least_idle_upstreams = 8;
constexpr Duration dismissal_interval{1000};

// `box` is null if it has been removed.
void cut_unwelcome(const Runtime& runtime, const Snapshot* box) {
  for (Channel* channel : std::vector(runtime.channels.begin(), runtime.channels.end())) {
    if (channel->proof && (box == nullptr || !box->stands_by(*channel->proof))) channel->sever();
  }
}

}  // namespace

Refusal too_many_connections() {
  return {RefusalCode::overloaded, "The proxy has as many connections as it may."};
}

Crew::Crew(Services& services, std::shared_ptr<const Roster> roster, Options options)
    : services_(services),
      roster_(std::move(roster)),
      options_(options),
      thread_(roster_->limits, nullptr),
      dismissal_(thread_.loop, [this] { dismiss_the_removed(); }) {
  lobby_ = make_worker(roster_->nobody);
  loop().share_time(roster_->has_sandboxes);
}

// Requests end and leave their records, and with them go the last owners of pools, while all else is still
// here.
Crew::~Crew() {
  loop().notify(Resident::Notice::stop);
  for_each_worker([](Worker& worker) { worker.close_pool(); });
  loop().bury_departed();
}

std::unique_ptr<Worker> Crew::make_worker(std::shared_ptr<const Snapshot> snapshot) {
  return std::make_unique<Worker>(services_, thread_, own_listeners_, std::move(snapshot),
                                  idle_upstreams_each());
}

std::size_t Crew::idle_upstreams_each() const {
  const std::size_t all = options_.most_idle_upstreams;
  return std::max(all / std::max<std::size_t>(roster_->boxes.size(), 1), std::min(all, least_idle_upstreams));
}

void Crew::for_each_worker(const std::function<void(Worker&)>& work) {
  work(*lobby_);
  for (const auto& [box, worker] : workers_) work(*worker);
  for (const auto& worker : removed_) work(*worker);
}

Worker* Crew::worker_of(std::string_view box) {
  if (const auto found = workers_.find(box); found != workers_.end()) return found->second.get();
  const auto listed = roster_->boxes.find(box);
  if (listed == roster_->boxes.end()) return nullptr;
  return workers_.emplace(box, make_worker(listed->second)).first->second.get();
}

bool Crew::seat(Channel& channel, Worker& worker, std::string_view proof) {
  const bool is_seated = channel.proof && &channel.runtime() == &worker.runtime();
  if (!is_seated && !channel.count_toward(*worker.box().budgets.connections).try_set(1)) return false;
  channel.move_to(worker.runtime());
  channel.proof = proof;
  return true;
}

// Strangers too get no more than is left. Turning the newest away would let them lock everyone out, so the
// one that has waited longest goes.
void Crew::make_room_in_lobby() {
  const auto& waiting = lobby_->runtime().channels;
  if ((waiting.size() - 1) * options_.threads < services_.budgets.connections->left()) return;
  const auto newest = std::prev(waiting.end());
  const auto oldest =
      std::find_if(waiting.begin(), newest, [](const Channel* each) { return !each->is_severed(); });
  if (oldest != newest) (*oldest)->sever();
}

bool Crew::admit_to_lobby(Channel& channel) {
  make_room_in_lobby();
  return channel.count_toward(*services_.budgets.connections).try_set(1);
}

void Crew::send_to_lobby(Channel& channel) {
  channel.count_toward(*services_.budgets.connections).set(1);
  if (!std::exchange(channel.proof, std::nullopt)) return;
  channel.move_to(lobby_->runtime());
  make_room_in_lobby();
}

void Crew::use(std::shared_ptr<const Roster> roster) {
  roster_ = std::move(roster);
  lobby_->use(roster_->nobody, 0);
  loop().share_time(roster_->has_sandboxes);
  for (auto entry = workers_.begin(); entry != workers_.end();) {
    Worker& worker = *entry->second;
    const auto listed = roster_->boxes.find(entry->first);
    const bool stays = listed != roster_->boxes.end() && listed->second->state == worker.snapshot()->state;
    if (!stays) worker.retire();
    worker.use(stays ? listed->second : worker.snapshot(), idle_upstreams_each());
    cut_unwelcome(worker.runtime(), stays ? listed->second.get() : nullptr);
    if (!stays) removed_.push_back(std::move(entry->second));
    entry = stays ? std::next(entry) : workers_.erase(entry);
  }
  loop().notify(Resident::Notice::reload);
  if (!removed_.empty()) dismissal_.set(loop().now());
}

void Crew::dismiss_the_removed() {
  std::erase_if(removed_, [](const auto& worker) { return worker->runtime().channels.empty(); });
  if (!removed_.empty()) dismissal_.set(dismissal_interval);
}

void Crew::drain() {
  thread_.draining = true;
  for_each_worker([](Worker& worker) { worker.runtime().draining = true; });
  loop().notify(Resident::Notice::drain);
}

}  // namespace keyweir
