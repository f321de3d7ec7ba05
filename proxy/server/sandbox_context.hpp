#pragma once

#include <memory>
#include <unordered_map>

#include "audit/audit_log.hpp"
#include "base/grant.hpp"
#include "policy/decide/oversight.hpp"
#include "proxy/io/runtime.hpp"
#include "proxy/io/tls_context.hpp"
#include "proxy/server/box_state.hpp"
#include "proxy/server/metrics.hpp"
#include "proxy/server/runtime_boxes.hpp"

namespace keyweir {

class Pool;
class SharedCounters;
class SharedState;

// What all threads and boxes share for the life of the process.
struct Services {
  AuditLog audit;
  Metrics metrics;
  SslContextPointer box_tls;
  std::function<void(const AuditRecord&)> on_record;
  std::function<bool(const IpAddress&, std::uint16_t port)> is_off_limits;
  Budgets budgets{};
  Budget unfinished_uploads{SIZE_MAX};  // whose boxes have had a 2xx
  Oversight oversight{};
  RefusalDelays refusal_delays{};
  std::shared_ptr<RuntimeBoxes> runtime_boxes = std::make_shared<RuntimeBoxes>();
  std::shared_ptr<SharedState> shared{};  // null unless there are replicas
};

// The addresses of the process's listeners, by port.
using OwnListeners = std::unordered_multimap<std::uint16_t, IpAddress>;

// One box's share of one thread. A connection never moves to another thread.
class SandboxContext {
 public:
  SandboxContext(Services& services, const Runtime& thread, const OwnListeners& own_listeners,
                 std::shared_ptr<const Snapshot> snapshot, std::size_t most_idle_upstreams);
  SandboxContext(const SandboxContext&) = delete;
  SandboxContext& operator=(const SandboxContext&) = delete;
  ~SandboxContext();

  Services& services() const { return services_; }
  Runtime& runtime() { return runtime_; }
  EventLoop& loop() { return runtime_.loop; }
  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }
  BoxState& box() const { return *snapshot_->state; }
  const std::shared_ptr<Pool>& pool() const { return pool_; }

  // The snapshot is the same box's. The pool stays, unless the trust or the names have changed.
  void use(std::shared_ptr<const Snapshot> snapshot, std::size_t most_idle_upstreams);
  // Whether the reload that the loop is being told of concerns this box.
  bool is_changing() const { return is_changing_; }
  void end_change() { is_changing_ = false; }
  void close_pool() { pool_ = nullptr; }
  // Its box is gone, and it lasts only until the connections have closed.
  void retire();
  bool is_retired() const { return is_retired_; }

  // Null unless there are replicas. `on_verdict` is called from the loop.
  std::unique_ptr<SharedCounters> shared_counters(std::function<void()> on_verdict);

  // Why no new work can be taken on now, if so.
  std::optional<Refusal> overload() const;
  // The grant's own check, and never one of our listeners or the shared Redis.
  Result<void, Refusal> check_address(const Grant& grant, const IpAddress& address) const;

 private:
  void start_pool(std::size_t most_idle_upstreams);

  Services& services_;
  const OwnListeners& own_listeners_;
  std::shared_ptr<const Snapshot> snapshot_;
  Runtime runtime_;
  std::shared_ptr<Pool> pool_;
  bool is_changing_ = false;
  bool is_retired_ = false;
};

}  // namespace keyweir
