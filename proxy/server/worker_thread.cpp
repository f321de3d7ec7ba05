#include "proxy/server/worker_thread.hpp"

namespace keyweir {
namespace {

constexpr std::size_t least_idle_upstreams = 8;
constexpr Duration removal_interval{1000};
constexpr Duration sleep_interval{2000};

// `box` is null if it has been removed.
void cut_revoked(const Runtime& runtime, const Snapshot* box) {
  for (Channel* channel : std::vector(runtime.channels.begin(), runtime.channels.end())) {
    if (channel->proof && (box == nullptr || !box->still_accepts(*channel->proof))) channel->sever();
  }
}

}  // namespace

Refusal too_many_connections() {
  return {RefusalCode::overloaded, "The proxy has as many connections as it may."};
}

WorkerThread::WorkerThread(Services& services, std::shared_ptr<const SnapshotSet> snapshots, Options options)
    : services_(services),
      snapshots_(std::move(snapshots)),
      options_(options),
      thread_(snapshots_->limits, nullptr),
      removal_(thread_.loop, [this] { destroy_removed(); }),
      sleep_(thread_.loop, [this] { destroy_unused(); }) {
  unassigned_ = make_context(snapshots_->nobody);
  loop().share_time(snapshots_->has_sandboxes);
}

// Requests end and leave their records, and with them go the last owners of pools, while all else is still
// here.
WorkerThread::~WorkerThread() {
  loop().notify(LoopOwned::Notice::stop);
  for_each_context([](SandboxContext& context) { context.close_pool(); });
  loop().run_deferred_deletes();
}

std::unique_ptr<SandboxContext> WorkerThread::make_context(std::shared_ptr<const Snapshot> snapshot) {
  return std::make_unique<SandboxContext>(services_, thread_, own_listeners_, std::move(snapshot),
                                          idle_upstreams_each());
}

std::size_t WorkerThread::idle_upstreams_each() const {
  const std::size_t all = options_.most_idle_upstreams;
  return std::max(all / std::max<std::size_t>(snapshots_->boxes.size() + runtime_boxes().size(), 1),
                  std::min(all, least_idle_upstreams));
}

void WorkerThread::for_each_context(const std::function<void(SandboxContext&)>& work) {
  work(*unassigned_);
  for (const auto& [box, context] : contexts_) work(*context);
  for (const auto& context : removed_) work(*context);
}

SandboxContext* WorkerThread::context_of(std::string_view box) {
  const auto listed = snapshots_->boxes.find(box);
  return listed == snapshots_->boxes.end() ? nullptr : &context_of(listed->second);
}

SandboxContext& WorkerThread::context_of(const std::shared_ptr<const Snapshot>& snapshot) {
  auto found = contexts_.find(snapshot->box);
  if (found != contexts_.end() && found->second->snapshot()->state != snapshot->state) {
    update(found, std::next(found));  // it is an earlier box's, whose end this thread has yet to be told of
    found = contexts_.end();
  }
  if (found != contexts_.end()) return *found->second;
  if (!snapshot->id.empty() && !std::exchange(is_sleep_due_, true)) sleep_.set(sleep_interval);
  return *contexts_.emplace(snapshot->box, make_context(snapshot)).first->second;
}

bool WorkerThread::assign(Channel& channel, SandboxContext& context, std::string_view proof) {
  const bool is_counted = channel.proof && &channel.runtime() == &context.runtime();
  if (!is_counted && !channel.count_toward(*context.box().budgets.connections).try_set(1)) return false;
  channel.move_to(context.runtime());
  channel.proof = proof;
  return true;
}

// Unassigned connections too get no more than is left. Turning the newest away would let them lock everyone
// out, so the one that has waited longest goes.
void WorkerThread::evict_unassigned() {
  const auto& waiting = unassigned_->runtime().channels;
  if ((waiting.size() - 1) * options_.threads < services_.budgets.connections->left()) return;
  const auto newest = std::prev(waiting.end());
  const auto oldest =
      std::find_if(waiting.begin(), newest, [](const Channel* each) { return !each->is_severed(); });
  if (oldest != newest) (*oldest)->sever();
}

bool WorkerThread::admit_unassigned(Channel& channel) {
  evict_unassigned();
  return channel.count_toward(*services_.budgets.connections).try_set(1);
}

void WorkerThread::unassign(Channel& channel) {
  channel.count_toward(*services_.budgets.connections).set(1);
  if (!std::exchange(channel.proof, std::nullopt)) return;
  channel.move_to(unassigned_->runtime());
  evict_unassigned();
}

void WorkerThread::use(std::shared_ptr<const SnapshotSet> snapshots) {
  snapshots_ = std::move(snapshots);
  unassigned_->use(snapshots_->nobody, 0);
  unassigned_->end_change();
  loop().share_time(snapshots_->has_sandboxes);
  update_all();
}

void WorkerThread::update(const std::string& runtime_box) {
  const auto [first, last] = contexts_.equal_range(runtime_box);
  update(first, last);
}

void WorkerThread::update_all() { update(contexts_.begin(), contexts_.end()); }

// Null if the box is gone. Whoever changed a run-time sandbox has woken it, unless a log-in came in between.
std::shared_ptr<const Snapshot> WorkerThread::successor_of(const Snapshot& snapshot) {
  const auto listed = snapshots_->boxes.find(snapshot.box);
  const auto next = !snapshot.id.empty()                ? runtime_boxes().wake(snapshot.box, snapshot.id)
                    : listed != snapshots_->boxes.end() ? listed->second
                                                        : nullptr;
  return next && next->state == snapshot.state ? next : nullptr;
}

void WorkerThread::update(Contexts::iterator first, Contexts::iterator last) {
  std::vector<SandboxContext*> changed;
  for (auto entry = first; entry != last;) {
    SandboxContext& context = *entry->second;
    const auto next = successor_of(*context.snapshot());
    if (next != context.snapshot()) {
      changed.push_back(&context);
      next ? context.use(next, idle_upstreams_each()) : context.retire();
    }
    cut_revoked(context.runtime(), next.get());
    if (!next) removed_.push_back(std::move(entry->second));
    entry = next ? std::next(entry) : contexts_.erase(entry);
  }
  if (changed.empty()) return;
  loop().notify(LoopOwned::Notice::reload);
  for (SandboxContext* context : changed) context->end_change();
  if (!removed_.empty()) removal_.set(loop().now());
}

// This is what lets a run-time sandbox fall asleep.
void WorkerThread::destroy_unused() {
  is_sleep_due_ = false;
  std::erase_if(contexts_, [this](const auto& entry) {
    SandboxContext& context = *entry.second;
    if (context.snapshot()->id.empty()) return false;
    if (context.runtime().channels.empty() && context.box().budgets.requests->used() == 0) return true;
    is_sleep_due_ = true;
    return false;
  });
  if (is_sleep_due_) sleep_.set(sleep_interval);
}

void WorkerThread::destroy_removed() {
  std::erase_if(removed_, [](const auto& context) { return context->runtime().channels.empty(); });
  if (!removed_.empty()) removal_.set(removal_interval);
}

bool WorkerThread::owes_output() {
  bool owes = false;
  for_each_context([&](SandboxContext& context) {
    const auto& channels = context.runtime().channels;
    owes = owes || std::any_of(channels.begin(), channels.end(), std::mem_fn(&Channel::owes_output));
  });
  return owes;
}

void WorkerThread::drain() {
  thread_.draining = true;
  for_each_context([](SandboxContext& context) { context.runtime().draining = true; });
  loop().notify(LoopOwned::Notice::drain);
}

}  // namespace keyweir
