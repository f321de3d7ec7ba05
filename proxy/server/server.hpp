#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "audit/event.hpp"
#include "audit/record.hpp"
#include "base/os/descriptor.hpp"
#include "policy/decide/oversight.hpp"
#include "proxy/entry/listeners.hpp"
#include "proxy/server/runtime_boxes.hpp"

namespace keyweir {

// The running proxy, on threads of its own. Its calls are made from one other thread, and some wait for
// files. It handles no signal. Destroying it ends all requests at once, each with its record.
class Server {
 public:
  struct Options {
    std::optional<Path> audit{};  // by default, a file of this process's own in the state folder
    std::size_t threads = 1;
    std::string version{};
    // Called with each `done` record, on a worker thread. It must be quick.
    std::function<void(const AuditRecord&)> on_record{};
    Oversight oversight{};
    std::shared_ptr<SharedState> shared{};  // null unless there are replicas
    // More places that no box may reach, whatever its policy says. Called on worker threads.
    std::function<bool(const IpAddress&, std::uint16_t port)> is_off_limits{};
    bool allow_remote = false;           // for the sandboxes' own listeners; it also admits every local user
    std::vector<uid_t> allowed_users{};  // to loopback listeners, beside this user and root
  };

  // Throws UserError.
  Server(const Options& options, const LoadedConfig& loaded);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Listens on HOST:PORT or unix:PATH, and returns that with the real port. Only a forward has a
  // `destination`. Throws UserError.
  std::string listen(ListenerKind kind, std::string_view address, bool allow_remote = false,
                     std::optional<HostPort> destination = {});
  // Takes a socket that listens already (or, for DNS over UDP, is bound), such as in a box's network
  // namespace.
  void adopt(ListenerKind kind, Descriptor socket, std::optional<HostPort> destination = {});
  // Counts a listener that another part of this process serves as the proxy's own, so no box can reach it.
  void guard(const HostPort& place) { listeners_.guard(place); }

  // The sandboxes' listeners that the last good load opened, with their real ports.
  const std::vector<SandboxListener>& newly_opened() const { return newly_opened_; }
  // Why each of the others could not be opened. At the start, that is an error.
  const std::vector<std::string>& unopened() const { return unopened_; }
  bool can_open_more() const;
  const Path& audit_file() const { return audit_file_; }
  const std::string& record_id_prefix() const { return services_.audit.id_prefix(); }
  AuditLog& audit() { return services_.audit; }

  // When it returns, all requests, also those under way, go by what `load` gave. If that fails, nothing
  // changes.
  Result<void> reload(const std::function<LoadedConfig()>& load);

  // Sandboxes that are made at run time. Any thread but a worker thread may call these, and each change is in
  // force when it returns.
  RuntimeBoxes& runtime_boxes() const { return *services_.runtime_boxes; }
  bool has_config_box(std::string_view name);
  // Adds it, or replaces the one of its name. Fails if the config has a box of that name.
  Result<void> put(RuntimeBox box);
  // Cuts its connections, and returns after its last record.
  void remove(const std::string& name);
  // Cuts and refuses them all, or takes them again.
  void suspend(bool is_suspended);

  // These two may be called from any thread, and answer however busy the boxes are.
  std::string metrics();  // in Prometheus's text format
  Result<void> readiness() const;

  // Writes to the audit log, from any thread. An event with no subject gets that of the box that it names.
  void record(AuditEvent event);

  // Makes `readiness` fail, so that a load balancer turns elsewhere, and serves on.
  void announce_leaving() { is_leaving_ = true; }
  // Stops listening, and lets open requests finish.
  void drain();
  // Whether they all have, or their time is up.
  bool is_drained();
  // Whether an origin has answered a request, and has yet to get the rest of its body.
  bool has_unfinished_uploads();

 private:
  void on_each_thread(const std::function<void(WorkerThread&)>& work);
  void set_limits(std::size_t most_connections) const;
  void assure_bytes() const;
  void forget_grants(const SnapshotSet& earlier);
  void use_snapshots(Listeners::NewSockets sockets);
  void do_housekeeping();
  void renew_authority();
  void release_memory_after_peak();

  const Path audit_file_;
  std::vector<SandboxListener> newly_opened_;
  std::vector<std::string> unopened_;
  Services services_;
  std::size_t most_connections_;
  bool allow_remote_;
  Path state_folder_;
  Duration max_log_age_;
  std::mutex changing_;  // held to change `snapshots_`, and by other threads to read it
  std::shared_ptr<const SnapshotSet> snapshots_;
  Deadline drain_ends_ = Deadline::max();
  std::atomic<bool> is_leaving_ = false;

  // A loop for the metrics and the state folder, so that no worker thread ever waits for a file.
  std::shared_ptr<const SnapshotSet> housekeeping_snapshots_;
  Runtime housekeeping_{Limits{}, std::make_shared<Budget>(SIZE_MAX)};
  WallClock::time_point renewal_checked_ = WallClock::now();
  Deadline logs_due_;
  bool renewal_has_failed_ = false;
  std::size_t peak_connections_ = 0;  // of connections, since memory was last released
  std::uint64_t records_at_release_ = 0;
  std::uint64_t records_seen_ = 0;
  Timer housekeeping_timer_{housekeeping_.loop, [this] { do_housekeeping(); }};

  Listeners listeners_;
  std::vector<std::unique_ptr<WorkerThread>> worker_threads_;
  std::vector<std::thread> threads_;
};

}  // namespace keyweir
