#include "proxy/io/event_loop.hpp"

#include <sys/socket.h>

#include <csignal>
#include <ctime>

namespace keyweir {
namespace {

constexpr Duration sorting_delay{1000};
constexpr std::chrono::microseconds slice{100};
// How far a box that was idle may be ahead of a busy one: enough for a handshake and a request.
constexpr std::chrono::milliseconds head_start{5};
// A socket that waits for its share's turn stays in the poller this long, since most do not wait longer.
constexpr std::uint8_t most_unwanted_reports = 8;

std::atomic<const Poller*> signalled_poller = nullptr;
std::atomic<std::uint64_t> pending_signals = 0;

extern "C" void note_signal(int signal) {
  const int interrupted_errno = errno;
  pending_signals |= std::uint64_t{1} << signal;
  if (const Poller* poller = signalled_poller) poller->wake();
  errno = interrupted_errno;
}

// Unlike the steady clock, this charges no box for the time that the system gave to other programs.
SteadyClock::duration processor_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

EventLoop::EventLoop() { mailbox_->loop_ = this; }

EventLoop::~EventLoop() {
  for (const int signal : signals_) std::signal(signal, SIG_DFL);
  if (on_signal_) signalled_poller = nullptr;
  std::vector<std::function<void()>> unread;
  {
    const std::lock_guard lock(mailbox_->mutex_);
    mailbox_->loop_ = nullptr;
    unread.swap(mailbox_->posted_);
  }
  posted_.clear();
  run_deferred_deletes();
  while (!owned_objects_.empty()) {
    owned_objects_.back()->leave();
    run_deferred_deletes();
  }
}

void EventLoop::run() {
  dispatch([] {});
  while (!is_stopped_) turn();
}

void EventLoop::stop() {
  is_stopped_ = true;
  poller_.wake();
}

// Timers come after input, so that what arrived in time counts. Output comes last: sending for all in a row
// keeps the caches warm and wakes each peer once.
void EventLoop::turn() {
  const std::optional<Duration> timeout = time_to_wait();
  const bool may_sleep = timeout != Duration::zero();
  const Deadline fell_asleep = may_sleep ? SteadyClock::now() : Deadline();
  const bool is_woken = poller_.wait(
      timeout, [](void* watch, Poller::Directions ready) { static_cast<Watch*>(watch)->on_ready(ready); });
  const Deadline polled_at = SteadyClock::now();
  const SteadyClock::duration slept = may_sleep ? polled_at - fell_asleep : Duration::zero();
  time_slept_ += slept;
  // Time that nobody wanted earns every share its head start again. Otherwise a quiet box would have used up
  // its own, and would wait while a noisy one that has just come spends all of its.
  least_used_ += std::min<SteadyClock::duration>(slept, head_start);
  begin_slice();
  for (std::size_t count = later_.size(); count > 0; --count) dispatch([this] { run_first(later_); });
  if (!shares_.empty()) run_next_share();
  if (is_woken) take_posted_and_signals();
  if (!posted_.empty()) run_posted();
  fire_timers(polled_at);
  run_last_tasks();
}

void EventLoop::begin_slice() {
  if (is_shared_) slice_ends_ = SteadyClock::now() + slice;
}

void EventLoop::run_last_tasks() {
  if (!last_.empty()) now_ = SteadyClock::now();
  while (!last_.empty()) {
    run_first(last_);
    settle();
  }
}

void EventLoop::enlist(std::shared_ptr<TimeShare> share) {
  share->is_waiting_ = true;
  share->used_ = std::max(share->used_, least_used_ - head_start);
  shares_.emplace(share->used_, std::move(share));
}

// One share's slice. It pays for sending what it has written too.
void EventLoop::run_next_share() {
  std::shared_ptr<TimeShare> share = std::move(shares_.extract(shares_.begin()).mapped());
  least_used_ = std::max(least_used_, share->used_);
  const auto began = processor_time();
  begin_slice();
  running_ = share.get();
  for (std::size_t count = share->ready_.size(); count > 0; --count) {
    dispatch([&] { run_first(share->ready_); });
    if (is_slice_over()) break;
  }
  running_ = nullptr;
  run_last_tasks();
  share->used_ += processor_time() - began;
  share->is_waiting_ = false;
  if (!share->ready_.empty()) enlist(std::move(share));
}

std::optional<Duration> EventLoop::time_to_wait() const {
  if (!later_.empty() || !last_.empty() || !shares_.empty() || !posted_.empty()) return Duration::zero();
  if (timers_.empty()) return std::nullopt;
  return std::max(Duration::zero(), std::chrono::ceil<Duration>(timers_.begin()->first - SteadyClock::now()));
}

void EventLoop::on_signals(const std::vector<int>& signals, std::function<void(int)> handler) {
  signals_ = signals;
  on_signal_ = std::move(handler);
  signalled_poller = &poller_;
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) ::sigaction(signal, &action, nullptr);
}

void EventLoop::take_posted_and_signals() {
  std::vector<std::function<void()>> posted;
  {
    const std::lock_guard lock(mailbox_->mutex_);
    posted.swap(mailbox_->posted_);
  }
  std::move(posted.begin(), posted.end(), std::back_inserter(posted_));
  const std::uint64_t pending = on_signal_ ? pending_signals.exchange(0) : 0;
  for (const int signal : signals_) {
    if ((pending >> signal & 1) != 0) dispatch([&] { on_signal_(signal); });
  }
}

void EventLoop::run_posted() {
  begin_slice();
  do {
    const std::function<void()> work = std::move(posted_.front());
    posted_.pop_front();
    dispatch(work);
  } while (!posted_.empty() && !is_slice_over());
}

LoopOwned& EventLoop::adopt(std::unique_ptr<LoopOwned> owned) {
  LoopOwned& adopted = *owned;
  adopted.home_ = this;
  adopted.place_ = owned_objects_.insert(owned_objects_.end(), std::move(owned));
  return adopted;
}

void LoopOwned::leave() {
  if (EventLoop* home = std::exchange(home_, nullptr)) {
    home->deferred_deletes_.splice(home->deferred_deletes_.end(), home->owned_objects_, place_);
  }
}

void EventLoop::notify(LoopOwned::Notice notice) {
  // Newest first: an exchange hears before the connection that it came on.
  std::vector<LoopOwned*> present;
  for (auto i = owned_objects_.rbegin(); i != owned_objects_.rend(); ++i) present.push_back(i->get());
  for (LoopOwned* owned : present) {
    if (!owned->has_left()) owned->on_notice(notice);
  }
}

void EventLoop::dispatch(const std::function<void()>& event) {
  now_ = SteadyClock::now();
  event();
  settle();
}

void EventLoop::run_deferred_deletes() {
  while (!deferred_deletes_.empty()) {
    const std::unique_ptr<LoopOwned> owned =
        std::move(deferred_deletes_.front());  // it may take others with it
    deferred_deletes_.pop_front();
  }
}

void EventLoop::settle() {
  for (;;) {
    run_deferred_deletes();
    if (soon_.empty()) return;
    run_first(soon_);
  }
}

void EventLoop::run_first(std::deque<Task*>& tasks) {
  Task* task = tasks.front();
  tasks.pop_front();
  if (task == nullptr) return;
  task->slot_ = nullptr;
  task->work_();
}

void Task::run_soon() {
  if (slot_ != nullptr && soon_) return;
  cancel();
  slot_ = &loop_.soon_.emplace_back(this);
  soon_ = true;
}

void Task::run_later() {
  if (slot_ != nullptr) return;
  const bool takes_turns = loop_.is_shared_ && share_ != nullptr;
  slot_ = &(takes_turns ? share_->ready_ : loop_.later_).emplace_back(this);
  soon_ = false;
  if (takes_turns && !share_->is_waiting_) loop_.enlist(share_->shared_from_this());
}

void Task::run_last() {
  if (slot_ != nullptr) return;
  slot_ = &loop_.last_.emplace_back(this);
  soon_ = false;
}

void Task::cancel() {
  if (slot_ != nullptr) *std::exchange(slot_, nullptr) = nullptr;
}

void Timer::set(Duration from_now) { set(loop_.now() + from_now); }

void Timer::set(Deadline deadline) {
  due_ = deadline;
  if (readiness_ == Readiness::sorted && place_->first <= deadline) return;
  const Deadline sorted_by = loop_.now() + sorting_delay;
  if (deadline <= sorted_by) return sort_in();
  if (readiness_ == Readiness::unsorted) return;
  withdraw();
  readiness_ = Readiness::unsorted;
  unsorted_index_ = static_cast<std::uint32_t>(loop_.unsorted_timers_.size());
  loop_.unsorted_timers_.push_back(this);
  if (Timer& sorting = loop_.sorting_; sorting.readiness_ == Readiness::idle) {
    sorting.due_ = sorted_by;
    sorting.sort_in();
  }
}

void Timer::sort_in() {
  withdraw();
  if (due_ == Deadline::max()) return;
  place_ = loop_.timers_.emplace(due_, this);
  readiness_ = Readiness::sorted;
}

void Timer::withdraw() {
  if (readiness_ == Readiness::sorted) loop_.timers_.erase(place_);
  if (std::exchange(readiness_, Readiness::idle) != Readiness::unsorted) return;
  std::vector<Timer*>& unsorted = loop_.unsorted_timers_;
  unsorted[unsorted_index_] = unsorted.back();
  unsorted.back()->unsorted_index_ = unsorted_index_;
  unsorted.pop_back();
}

// Once a second, for as long as there is traffic.
void EventLoop::sort_timers() {
  while (!unsorted_timers_.empty()) unsorted_timers_.back()->sort_in();
}

void EventLoop::fire_timers(Deadline due_by) {
  begin_slice();
  while (!timers_.empty() && timers_.begin()->first <= due_by) {
    Timer& timer = *timers_.begin()->second;
    if (timer.due_ > timer.place_->first) {  // it was put off, so others may be due before it
      timer.sort_in();
      continue;
    }
    timer.withdraw();
    timer.clear();
    dispatch(timer.work_);
    if (is_slice_over()) return;
  }
}

Watch::Watch(EventLoop& loop, Descriptor descriptor, std::function<void()> on_readable,
             std::function<void()> on_writable)
    : loop_(loop),
      descriptor_(std::move(descriptor)),
      readable_(loop, std::move(on_readable)),
      writable_(loop, std::move(on_writable)) {}

// Closing would not be enough while a child that is being started still shares the descriptor.
Watch::~Watch() { poll_for(0); }

Descriptor Watch::release() {
  poll_for(0);
  readable_.cancel();
  writable_.cancel();
  return std::move(descriptor_);
}

bool Watch::poll_for(Poller::Directions directions) {
  if (directions != polled_ && !loop_.poller_.change(fd(), this, polled_, directions)) return false;
  polled_ = directions;
  return true;
}

void Watch::want(Poller::Directions direction) {
  wanted_ |= direction;
  if (poll_for(polled_ | direction)) return;
  ::shutdown(fd(), SHUT_RDWR);  // so that the next read or write reports the end
  on_ready(direction);
}

void Watch::on_ready(Poller::Directions ready) {
  if ((ready & wanted_ & Poller::reading) != 0) readable_.run_later();
  if ((ready & wanted_ & Poller::writing) != 0) writable_.run_later();
  const Poller::Directions unwanted = ready & ~wanted_;
  if (unwanted == 0) {
    unwanted_reports_ = 0;
  } else if (!loop_.is_shared_ || ++unwanted_reports_ >= most_unwanted_reports) {
    unwanted_reports_ = 0;
    poll_for(polled_ & ~unwanted);
  }
  wanted_ &= ~ready;
}

void Mailbox::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (loop_ == nullptr) return;
  if (posted_.empty()) loop_->poller_.wake();
  posted_.push_back(std::move(work));
}

std::function<void()> Wakeup::callback() const {
  return [mailbox = mailbox_, work = std::weak_ptr(work_)] {
    mailbox->post([work] {
      if (const auto alive = work.lock()) (*alive)();
    });
  };
}

}  // namespace keyweir
