#include "proxy/server/server.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include "audit/log_finder.hpp"
#include "base/os/log.hpp"
#include "providers/config/placeholder.hpp"
#include "providers/config/state_key.hpp"
#include "providers/stores/credential_cache.hpp"
#include "proxy/entry/entry.hpp"
#include "proxy/server/heap.hpp"

namespace keyweir {
namespace {

constexpr std::size_t most_idle_upstreams = 1024;
constexpr std::chrono::hours renewal_check_interval{1};
constexpr std::chrono::hours log_removal_interval{1};
constexpr std::chrono::seconds housekeeping_interval{1};
constexpr std::chrono::seconds last_record_timeout{5};
constexpr std::size_t least_peak_connections = 256;
constexpr std::uint64_t least_peak_records = 1000;

// Takes as many descriptors as the system allows, and leaves each connection one for its origin.
std::size_t connections_that_descriptors_allow(std::size_t threads) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  rlimit raised{std::min<rlim_t>(limit.rlim_max, 1 << 22), limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const std::size_t reserved = 24 + 4 * threads;
  return std::max<std::size_t>(limit.rlim_cur, reserved + 2) / 2 - reserved / 2;
}

std::size_t count_listeners(const SnapshotSet& snapshots) {
  std::size_t count = 0;
  for (const auto& [name, box] : snapshots.boxes) count += box->listeners.size();
  return count;
}

// Of the boxes that were added or removed, or have another policy or ceiling.
std::int64_t count_changes(const SnapshotSet& before, const SnapshotSet& after) {
  std::int64_t count = 0;
  for (const auto& [name, box] : before.boxes) count += after.find(name) == nullptr ? 1 : 0;
  for (const auto& [name, box] : after.boxes) {
    const Snapshot* old = before.find(name);
    count +=
        old == nullptr || old->state != box->state || old->subject.brief() != box->subject.brief() ? 1 : 0;
  }
  return count;
}

// Derived, so that replicas sign alike and there is no other secret to keep from the boxes.
AuditKey audit_key_of(const Path& state) {
  AuditKey key(derive_key(or_throw(StateKeys::load(state)).current(), "audit log", "", ""));
  if (const auto published = key.publish(state); !published) log_line(published.error().message);
  return key;
}

}  // namespace

Server::Server(const Options& options, const LoadedConfig& loaded)
    : audit_file_(options.audit ? *options.audit : AuditLog::default_file(loaded.state)),
      services_{AuditLog(audit_file_, audit_key_of(loaded.state), loaded.rotation), Metrics(options.version),
                make_box_tls_context(), options.on_record, options.is_off_limits},
      most_connections_(connections_that_descriptors_allow(options.threads)),
      allow_remote_(options.allow_remote),
      state_folder_(loaded.state),
      max_log_age_(loaded.rotation.max_age),
      snapshots_(std::make_shared<const SnapshotSet>(loaded, services_.budgets, nullptr)),
      listeners_(worker_threads_,
                 options.allow_remote ? std::nullopt : std::optional(options.allowed_users)) {
  limit_free_memory();
  services_.oversight = options.oversight;
  services_.shared = options.shared;
  services_.runtime_boxes->use(snapshots_->process);
  Listeners::NewSockets sockets = listeners_.prepare(*snapshots_, allow_remote_, unopened_);
  if (!unopened_.empty()) throw UserError(unopened_.front());
  services_.metrics.note_files(loaded.problems.empty());
  remove_old_logs(state_folder_, max_log_age_, audit_file_);
  if (options.audit) link_log(state_folder_, audit_file_, loaded.subject.run.empty());
  const std::size_t idle_each = std::min(most_idle_upstreams, most_connections_ / 2 / options.threads + 1);
  for (std::size_t i = 0; i < options.threads; ++i) {
    worker_threads_.push_back(std::make_unique<WorkerThread>(
        services_, snapshots_, WorkerThread::Options{options.threads, idle_each}));
  }
  logs_due_ = SteadyClock::now() + log_removal_interval;
  housekeeping_timer_.set(housekeeping_interval);
  threads_.emplace_back([this] { housekeeping_.loop.run(); });
  for (const auto& worker_thread : worker_threads_)
    threads_.emplace_back([&loop = worker_thread->loop()] { loop.run(); });
  use_snapshots(std::move(sockets));
}

Server::~Server() {
  housekeeping_.loop.stop();
  for (const auto& worker_thread : worker_threads_) worker_thread->loop().stop();
  for (std::thread& thread : threads_) thread.join();
  worker_threads_.clear();
  JobQueue::wait_for_running_jobs();
}

std::string Server::listen(ListenerKind kind, std::string_view address, bool allow_remote,
                           std::optional<HostPort> destination) {
  Listeners::Sockets sockets = listeners_.bind(kind, address, allow_remote);
  sockets.destination = std::move(destination);
  if (sockets.stream.place) guard(*sockets.stream.place);
  std::string name = sockets.stream.name;
  listeners_.open(kind, std::move(sockets));
  return name;
}

void Server::adopt(ListenerKind kind, Descriptor socket, std::optional<HostPort> destination) {
  int type = 0;
  socklen_t size = sizeof type;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &size);
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  if (type == SOCK_DGRAM) return listeners_.open(kind, {.datagrams = std::move(socket)});
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  // Nobody but the box can reach a listener in the box's own network namespace.
  const bool is_shared = is_on_own_loopback(socket.get());
  listeners_.open(
      kind, {.stream = {std::move(socket)}, .checks_user = is_shared, .destination = std::move(destination)});
}

std::string Server::metrics() {
  std::string page;
  run_on(housekeeping_.loop, [&] {
    Metrics::Levels levels{services_.budgets.connections->used(),
                           services_.budgets.buffered_bytes->used(),
                           services_.audit.dropped(),
                           runtime_boxes().size(),
                           {}};
    for (const auto& [name, box] : housekeeping_snapshots_->boxes) {
      const BoxState& state = *box->state;
      levels.boxes.push_back(
          {name, state.allowed_requests, state.denied_requests, state.budgets.connections->used()});
    }
    page = services_.metrics.page(levels);
  });
  return page;
}

void Server::record(AuditEvent event) {
  const auto id = event.subject == nullptr ? runtime_boxes().id_of(event.sandbox) : std::nullopt;
  const auto runtime_box = id ? runtime_boxes().wake(event.sandbox, *id) : nullptr;
  if (runtime_box) event.subject = &runtime_box->subject;
  if (event.subject != nullptr) return services_.audit.write(event);
  run_on(housekeeping_.loop, [&] {
    const SnapshotSet& now = *housekeeping_snapshots_;
    const Snapshot* box = event.sandbox.empty() ? now.nobody.get() : now.find(event.sandbox);
    if (box != nullptr) event.subject = &box->subject;
    services_.audit.write(event);
  });
}

Result<void> Server::readiness() const {
  if (is_leaving_) return Error{"draining"};
  if (!services_.audit.healthy()) return Error{"the audit log cannot be written"};
  return {};
}

Result<void> Server::reload(const std::function<LoadedConfig()>& load) {
  services_.audit.reopen();
  Result<void> outcome;
  bool is_whole = false;
  std::int64_t changed = 0;
  try {
    const LoadedConfig loaded = load();
    AuditKey audit_key = audit_key_of(loaded.state);  // it may have been rolled
    auto snapshots = std::make_shared<const SnapshotSet>(loaded, services_.budgets, snapshots_.get());
    const std::lock_guard lock(changing_);
    for (const Sandbox& box : loaded.sandboxes) {
      if (services_.runtime_boxes->id_of(box.settings.name))
        box.settings.place.fail("that name belongs to a sandbox that was made at run time");
    }
    Listeners::NewSockets sockets = listeners_.prepare(*snapshots, allow_remote_, unopened_);
    // Held to the end, so that freeing it falls to no event loop.
    const auto earlier = std::exchange(snapshots_, std::move(snapshots));
    forget_grants(*earlier);
    use_snapshots(std::move(sockets));
    forget_grants(*earlier);  // a removed box's held request could be approved until now
    services_.audit.use_key(std::move(audit_key));
    changed = count_changes(*earlier, *snapshots_);
    is_whole = loaded.problems.empty() && unopened_.empty();
  } catch (const std::exception& error) {
    outcome = Error{error.what()};
  }
  services_.metrics.count_reload(is_whole);
  const RenderedSubject subject(
      {.run = snapshots_->process->subject.run, .config = snapshots_->process->subject.config});
  record({.kind = "reload",
          .fields = {{"result", std::string(is_whole  ? "ok"
                                            : outcome ? "partial"
                                                      : "failed")},
                     {"changed", changed},
                     {"message", outcome ? "" : outcome.error().message}},
          .subject = &subject});
  return outcome;
}

bool Server::has_config_box(std::string_view name) {
  const std::lock_guard lock(changing_);
  return snapshots_->find(name) != nullptr;
}

Result<void> Server::put(RuntimeBox box) {
  const std::string name = box.name;
  if (runtime_boxes().id_of(name).value_or(box.id) != box.id) remove(name);
  const std::lock_guard lock(changing_);
  if (snapshots_->find(name) != nullptr) return Error{"the config has a box of that name"};
  const RuntimeBoxes::Awake awake = runtime_boxes().put(std::move(box));
  if (!awake.empty()) on_each_thread([&](WorkerThread& worker_thread) { worker_thread.update(name); });
  assure_bytes();
  return {};
}

void Server::remove(const std::string& name) {
  std::unique_lock lock(changing_);
  const std::shared_ptr<BoxState> state = runtime_boxes().remove(name);
  if (!state) return;
  assure_bytes();
  lock.unlock();
  if (state.use_count() > 1) {  // a snapshot has it, so there may be connections
    on_each_thread([&](WorkerThread& worker_thread) { worker_thread.update(name); });
    on_each_thread([](WorkerThread& /*by now, what was cut has noticed*/) {});
    const Deadline deadline = SteadyClock::now() + last_record_timeout;
    while (state->budgets.requests->used() > 0 && SteadyClock::now() < deadline)
      std::this_thread::sleep_for(Duration(1));
  }
  if (state->denied_requests > 0) services_.audit.flush();  // some may be waiting in a sum
  if (services_.oversight.grants) services_.oversight.grants->forget(name);
}

void Server::suspend(bool is_suspended) {
  runtime_boxes().suspend(is_suspended);
  if (is_suspended) on_each_thread(std::mem_fn(&WorkerThread::update_all));
}

bool Server::can_open_more() const {
  std::vector<std::string> problems;
  return !unopened_.empty() && !listeners_.prepare(*snapshots_, allow_remote_, problems).empty();
}

void Server::drain() {
  drain_ends_ = SteadyClock::now() + snapshots_->limits.drain_timeout;
  announce_leaving();
  on_each_thread(std::mem_fn(&WorkerThread::drain));
}

bool Server::is_drained() {
  if (SteadyClock::now() >= drain_ends_) return true;
  return services_.budgets.connections->used() == 0 && !has_unfinished_uploads();
}

// A request hands the end of its body to a channel, so the requests are counted first.
bool Server::has_unfinished_uploads() {
  bool has_some = false;
  on_each_thread([&](WorkerThread& worker_thread) {
    has_some = has_some || services_.unfinished_uploads.used() > 0 || worker_thread.owes_output();
  });
  return has_some;
}

void Server::on_each_thread(const std::function<void(WorkerThread&)>& work) {
  for (const auto& worker_thread : worker_threads_)
    run_on(worker_thread->loop(), [&] { work(*worker_thread); });
}

// A box that is alone is sure of everything.
void Server::set_limits(std::size_t most_connections) const {
  const Limits& limits = snapshots_->limits;
  const Budgets& whole = services_.budgets;
  for (const auto& [budget, limit] :
       {std::pair(whole.connections, std::min(limits.connections, most_connections)),
        {whole.requests, std::min(limits.requests, most_connections)},
        {whole.lookups, limits.lookups},
        {whole.ssh_connections, limits.ssh_connections}}) {
    budget->set_limit(limit);
    budget->assure_parts(snapshots_->has_sandboxes ? 0 : limit);
  }
  whole.buffered_bytes->set_limit(limits.buffered_bytes);
  assure_bytes();
  snapshots_->nobody->set_limits();
  for (const auto& [name, box] : snapshots_->boxes) box->set_limits();
}

// Bytes that have been read cannot be turned away, so others may overdraw the buffers, and each box is sure
// of some.
void Server::assure_bytes() const {
  const std::size_t boxes = std::max<std::size_t>(snapshots_->boxes.size() + runtime_boxes().size(), 1);
  const std::size_t all = snapshots_->limits.buffered_bytes;
  services_.budgets.buffered_bytes->assure_parts(snapshots_->has_sandboxes ? all / 2 / boxes : all);
}

// Those of each name that has lost its box, or is a new box's.
void Server::forget_grants(const SnapshotSet& earlier) {
  if (!services_.oversight.grants) return;
  for (const auto& [from, to] :
       {std::pair(&earlier, snapshots_.get()), std::pair(snapshots_.get(), &earlier)}) {
    for (const auto& [name, box] : from->boxes) {
      const Snapshot* other = to->find(name);
      if (other == nullptr || other->state != box->state) services_.oversight.grants->forget(name);
    }
  }
}

void Server::use_snapshots(Listeners::NewSockets sockets) {
  // Two listeners take the descriptors of one connection.
  const std::size_t displaced = std::min(count_listeners(*snapshots_) / 2, most_connections_ - 1);
  set_limits(most_connections_ - displaced);
  snapshots_->process->activate();
  CredentialCache::recheck_files();
  const RuntimeBoxes::Awake awake = runtime_boxes().use(snapshots_->process);
  newly_opened_ = listeners_.change_to(snapshots_, std::move(sockets));
  housekeeping_.loop.mailbox()->post([this, snapshots = snapshots_] { housekeeping_snapshots_ = snapshots; });
}

void Server::do_housekeeping() {
  renew_authority();
  release_memory_after_peak();
  if (const Deadline now = SteadyClock::now(); now >= logs_due_) {
    logs_due_ = now + log_removal_interval;
    remove_old_logs(state_folder_, max_log_age_, audit_file_);
  }
  housekeeping_timer_.set(housekeeping_interval);
}

// By the wall clock, which certificates go by. It jumps when it is set, and when a laptop wakes.
void Server::renew_authority() {
  const auto now = WallClock::now();
  if (std::chrono::abs(now - renewal_checked_) < renewal_check_interval) return;
  const auto renewed = housekeeping_snapshots_->nobody->authority->renew_if_due();
  if (renewed) renewal_checked_ = now;
  if (!std::exchange(renewal_has_failed_, !renewed) && !renewed) log_line(renewed.error().message);
}

// The allocator would keep what a burst of work has freed. Releasing it holds the loops up, so that waits
// until no request has come for a while, or most connections have gone.
void Server::release_memory_after_peak() {
  const std::size_t connections = services_.budgets.connections->used();
  peak_connections_ = std::max(peak_connections_, connections);
  const bool have_left = peak_connections_ >= least_peak_connections && connections <= peak_connections_ / 2;
  const std::uint64_t records = services_.audit.last_sequence();
  const bool is_quiet = std::exchange(records_seen_, records) == records;
  if (!have_left && !(is_quiet && records >= records_at_release_ + least_peak_records)) return;
  peak_connections_ = connections;
  records_at_release_ = records;
  release_free_memory();
}

}  // namespace keyweir
