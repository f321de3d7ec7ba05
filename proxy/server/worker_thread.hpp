#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "proxy/io/channel.hpp"
#include "proxy/server/sandbox_context.hpp"

namespace keyweir {

// One thread's loop, and its context for each box that has connected to it.
class WorkerThread {
 public:
  struct Options {
    std::size_t threads;
    std::size_t most_idle_upstreams;
  };

  WorkerThread(Services& services, std::shared_ptr<const SnapshotSet> snapshots, Options options);
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;
  ~WorkerThread();

  EventLoop& loop() { return thread_.loop; }
  const SnapshotSet& snapshots() const { return *snapshots_; }
  // Null if there is no such box.
  SandboxContext* context_of(std::string_view box);
  // For a run-time sandbox that is awake.
  SandboxContext& context_of(const std::shared_ptr<const Snapshot>& snapshot);
  RuntimeBoxes& runtime_boxes() const { return *services_.runtime_boxes; }
  // Has the connections that are no box's yet. It allows nothing.
  SandboxContext& unassigned() { return *unassigned_; }

  // Counts a connection as this box's, unless the box has all that it may.
  [[nodiscard]] bool assign(Channel& channel, SandboxContext& context, std::string_view proof);
  // Counts a new connection as unassigned, unless the process has all that it may.
  [[nodiscard]] bool admit_unassigned(Channel& channel);
  void unassign(Channel& channel);

  // The requests of a box that has changed are judged again. Connections whose box or identity is gone are
  // cut.
  void use(std::shared_ptr<const SnapshotSet> snapshots);
  // The same for one run-time sandbox, and for all.
  void update(const std::string& runtime_box);
  void update_all();
  void set_own_listeners(OwnListeners listeners) { own_listeners_ = std::move(listeners); }
  void drain();
  bool owes_output();

 private:
  using Contexts = std::map<std::string, std::unique_ptr<SandboxContext>, std::less<>>;

  void update(Contexts::iterator first, Contexts::iterator last);
  std::shared_ptr<const Snapshot> successor_of(const Snapshot& snapshot);
  void destroy_unused();
  std::unique_ptr<SandboxContext> make_context(std::shared_ptr<const Snapshot> snapshot);
  std::size_t idle_upstreams_each() const;
  void for_each_context(const std::function<void(SandboxContext&)>& work);
  void evict_unassigned();
  void destroy_removed();

  Services& services_;
  std::shared_ptr<const SnapshotSet> snapshots_;
  Options options_;
  OwnListeners own_listeners_;
  std::unique_ptr<SandboxContext> unassigned_;
  Contexts contexts_;
  std::vector<std::unique_ptr<SandboxContext>> removed_;  // until their connections have closed
  Runtime thread_;  // after the contexts, which its owned objects use to the last
  Timer removal_;
  Timer sleep_;
  bool is_sleep_due_ = false;
};

Refusal too_many_connections();

}  // namespace keyweir
