#include "proxy/server.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <thread>

#include "base/log.hpp"
#include "proxy/entry/doors.hpp"
#include "proxy/entry/entry.hpp"
#include "proxy/heap.hpp"
#include "proxy/status_pages.hpp"

namespace keyweir {
namespace {

constexpr std::size_t most_idle_upstreams = 1024;
constexpr std::chrono::hours renewal_check_interval{1};
constexpr std::chrono::hours log_removal_interval{1};
constexpr std::chrono::seconds chore_interval{1};
constexpr std::size_t least_crowd = 256;

// Takes as many descriptors as the system allows, and leaves each connection one for its origin.
std::size_t connections_that_descriptors_allow(std::size_t threads) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  rlimit raised{std::min<rlim_t>(limit.rlim_max, 1 << 22), limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const std::size_t reserved = 24 + 4 * threads;
  return std::max<std::size_t>(limit.rlim_cur, reserved + 2) / 2 - reserved / 2;
}

std::size_t count_listeners(const Roster& roster) {
  std::size_t count = 0;
  for (const auto& [name, box] : roster.boxes) count += box->listeners.size();
  return count;
}

}  // namespace

class Server::State {
 public:
  State(const Options& options, const Setup& setup)
      : audit_file(options.audit ? *options.audit : AuditLog::default_file(setup.state)),
        services_{AuditLog(audit_file, setup.rotation), Metrics(options.version), make_box_tls_context(),
                  options.on_record, options.is_off_limits},
        most_connections_(connections_that_descriptors_allow(options.threads)),
        allow_remote_(options.allow_remote),
        state_folder_(setup.state),
        max_log_age_(setup.rotation.max_age),
        roster_(std::make_shared<const Roster>(setup, services_.budgets, nullptr)),
        doors_(crews_, options.allow_remote ? std::nullopt : std::optional(options.allowed_users)) {
    services_.oversight = options.oversight;
    Doors::NewSockets sockets = doors_.prepare(*roster_, allow_remote_, unopened);
    if (!unopened.empty()) throw UserError(unopened.front());
    services_.metrics.note_files(setup.problems.empty());
    remove_old_logs(state_folder_, max_log_age_, audit_file);
    const std::size_t idle_each = std::min(most_idle_upstreams, most_connections_ / 2 / options.threads + 1);
    for (std::size_t i = 0; i < options.threads; ++i) {
      crews_.push_back(std::make_unique<Crew>(services_, roster_, Crew::Options{options.threads, idle_each}));
    }
    chore_timer_.set(chore_interval);
    threads_.emplace_back([this] { chores_.loop.run(); });
    for (const auto& crew : crews_) threads_.emplace_back([&loop = crew->loop()] { loop.run(); });
    use_roster(std::move(sockets));
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    chores_.loop.stop();
    for (const auto& crew : crews_) crew->loop().stop();
    for (std::thread& thread : threads_) thread.join();
    crews_.clear();
    JobQueue::wait_for_running_jobs();
  }

  std::string listen(Door door, std::string_view address, bool allow_remote) {
    Doors::Sockets sockets = doors_.bind(door, address, allow_remote);
    if (sockets.stream.place) doors_.guard(*sockets.stream.place);
    std::string name = sockets.stream.name;
    open(door, std::move(sockets));
    return name;
  }

  void open(Door door, Doors::Sockets sockets) {
    if (door != Door::status) return doors_.open(door, std::move(sockets));
    run_on(chores_.loop,
           [&] { serve_status_pages(chores_, services_, standing_, std::move(sockets.stream)); });
  }

  Result<void> reload(const std::function<Setup()>& load) {
    services_.audit.reopen();
    Result<void> outcome;
    bool is_whole = false;
    try {
      const Setup setup = load();
      auto roster = std::make_shared<const Roster>(setup, services_.budgets, roster_.get());
      Doors::NewSockets sockets = doors_.prepare(*roster, allow_remote_, unopened);
      // Held to the end, so that freeing it falls to no event loop.
      const auto earlier = std::exchange(roster_, std::move(roster));
      forget_grants(*earlier);
      use_roster(std::move(sockets));
      forget_grants(*earlier);  // a removed box's held request could be approved until now
      is_whole = setup.problems.empty() && unopened.empty();
    } catch (const std::exception& error) {
      outcome = Error{error.what()};
    }
    services_.metrics.count_reload(is_whole);
    return outcome;
  }

  bool can_open_more() const {
    std::vector<std::string> problems;
    return !unopened.empty() && !doors_.prepare(*roster_, allow_remote_, problems).empty();
  }

  void announce_leaving() {
    run_on(chores_.loop, [this] { standing_.is_leaving = true; });
  }

  void drain() {
    drain_ends_ = SteadyClock::now() + roster_->limits.drain_timeout;
    announce_leaving();
    for (const auto& crew : crews_) run_on(crew->loop(), [&] { crew->drain(); });
  }

  bool is_drained() const {
    return services_.budgets.connections->used() == 0 || SteadyClock::now() >= drain_ends_;
  }

  const Path audit_file;
  std::vector<SandboxListener> newly_opened;
  std::vector<std::string> unopened;

 private:
  // Those of each name that has lost its box, or is a new box's.
  void forget_grants(const Roster& earlier) {
    if (!services_.oversight.grants) return;
    for (const auto& [from, to] : {std::pair(&earlier, roster_.get()), std::pair(roster_.get(), &earlier)}) {
      for (const auto& [name, box] : from->boxes) {
        const Snapshot* other = to->find(name);
        if (other == nullptr || other->state != box->state) services_.oversight.grants->forget(name);
      }
    }
  }

  void use_roster(Doors::NewSockets sockets) {
    // Two listeners take the descriptors of one connection.
    const std::size_t displaced = std::min(count_listeners(*roster_) / 2, most_connections_ - 1);
    roster_->apportion(services_.budgets, most_connections_ - displaced);
    newly_opened = doors_.change_to(roster_, std::move(sockets));
    chores_.loop.mailbox()->post([this, roster = roster_] { standing_.roster = roster; });
  }

  void do_chores() {
    renew_authority();
    release_memory_after_crowd();
    if (const Deadline now = SteadyClock::now(); now >= logs_due_) {
      logs_due_ = now + log_removal_interval;
      remove_old_logs(state_folder_, max_log_age_, audit_file);
    }
    chore_timer_.set(chore_interval);
  }

  // By the wall clock, which certificates go by. It jumps when it is set, and when a laptop wakes.
  void renew_authority() {
    const auto now = WallClock::now();
    if (std::chrono::abs(now - renewal_checked_) < renewal_check_interval) return;
    const auto renewed = standing_.roster->nobody->authority->renew_if_due();
    if (renewed) renewal_checked_ = now;
    if (!std::exchange(renewal_has_failed_, !renewed) && !renewed) log_line(renewed.error().message);
  }

  // The allocator would keep what a crowd of connections has freed.
  void release_memory_after_crowd() {
    const std::size_t connections = services_.budgets.connections->used();
    largest_crowd_ = std::max(largest_crowd_, connections);
    if (largest_crowd_ < least_crowd || connections > largest_crowd_ / 2) return;
    largest_crowd_ = connections;
    release_free_memory();
  }

  Services services_;
  std::size_t most_connections_;
  bool allow_remote_;
  Path state_folder_;
  Duration max_log_age_;
  std::shared_ptr<const Roster> roster_;
  Deadline drain_ends_ = Deadline::max();

  // A loop for the status pages and the state folder, so that no worker ever waits for a file.
  Standing standing_;
  Runtime chores_{Limits{}, std::make_shared<Budget>(SIZE_MAX)};
  WallClock::time_point renewal_checked_ = WallClock::now();
  Deadline logs_due_ = SteadyClock::now() + log_removal_interval;
  bool renewal_has_failed_ = false;
  std::size_t largest_crowd_ = 0;  // of connections, since memory was last released
  Timer chore_timer_{chores_.loop, [this] { do_chores(); }};

  Doors doors_;
  std::vector<std::unique_ptr<Crew>> crews_;
  std::vector<std::thread> threads_;
};

Server::Server(const Options& options, const Setup& setup)
    : state_(std::make_unique<State>(options, setup)) {}
Server::~Server() = default;

std::string Server::listen(Door door, std::string_view address, bool allow_remote) {
  return state_->listen(door, address, allow_remote);
}

void Server::adopt(Door door, Descriptor socket) {
  int type = 0;
  socklen_t size = sizeof type;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &size);
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  if (type == SOCK_DGRAM) return state_->open(door, {.datagrams = std::move(socket)});
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  // Nobody but the box can reach a listener in the box's own network namespace.
  const bool is_shared = is_on_own_loopback(socket.get());
  state_->open(door, {.stream = {std::move(socket)}, .checks_user = is_shared});
}

const std::vector<SandboxListener>& Server::newly_opened() const { return state_->newly_opened; }
const std::vector<std::string>& Server::unopened() const { return state_->unopened; }
bool Server::can_open_more() const { return state_->can_open_more(); }
const Path& Server::audit_file() const { return state_->audit_file; }
void Server::announce_leaving() { state_->announce_leaving(); }
Result<void> Server::reload(const std::function<Setup()>& load) { return state_->reload(load); }
void Server::drain() { state_->drain(); }
bool Server::is_drained() const { return state_->is_drained(); }

}  // namespace keyweir
