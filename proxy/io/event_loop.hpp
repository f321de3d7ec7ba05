#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/time/time.hpp"
#include "proxy/io/poller.hpp"

// All of this belongs to the loop's thread, but for Mailbox and `stop`. Destroying a Task, Timer or Watch
// cancels it.
namespace keyweir {

class EventLoop;
class Task;

// One box's claim on a loop. Of those that have work, the one that has had the least time goes next.
class TimeShare : public std::enable_shared_from_this<TimeShare> {
  friend class EventLoop;
  friend class Task;

  std::deque<Task*> ready_;
  SteadyClock::duration used_{};
  bool is_waiting_ = false;  // for its turn, or having it
};

// An object that the loop owns until it leaves: a connection, an exchange.
class LoopOwned {
 public:
  enum class Notice : std::uint8_t {
    reload,  // some context has a new snapshot, or is retired
    drain,   // finish what is under way, and start nothing
    stop,    // end now
  };

  LoopOwned() = default;
  LoopOwned(const LoopOwned&) = delete;
  LoopOwned& operator=(const LoopOwned&) = delete;
  virtual ~LoopOwned() = default;

  virtual void on_notice(Notice /*notice*/) {}

 protected:
  // It is destroyed once the present call has returned to the loop, before anything else runs.
  void leave();
  bool has_left() const { return home_ == nullptr; }

 private:
  friend class EventLoop;
  EventLoop* home_ = nullptr;
  std::list<std::unique_ptr<LoopOwned>>::iterator place_;
};

// Work put off until the stack has unwound, which is how no call here re-enters its caller.
class Task {
 public:
  Task(EventLoop& loop, std::function<void()> work, TimeShare* share = nullptr)
      : loop_(loop), work_(std::move(work)), share_(share) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { cancel(); }

  void run_soon();   // before the next event
  void run_last();   // when the sockets that are ready have had their turn, before the loop waits again
  void run_later();  // in the next turn, or in its share's
  void cancel();
  void charge_to(TimeShare& share) { share_ = &share; }

 private:
  friend class EventLoop;
  EventLoop& loop_;
  std::function<void()> work_;
  TimeShare* share_;
  Task** slot_ = nullptr;
  bool soon_ = false;
};

class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> work) : loop_(loop), work_(std::move(work)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() {
    if (readiness_ != Readiness::idle) withdraw();
  }

  // Putting a timer off, or clearing it, only stores a number. One that is far off is sorted in only if it
  // lasts for a while, as those of a quick request do not.
  void set(Deadline deadline);
  void set(Duration from_now);
  void clear() { due_ = Deadline::max(); }

 private:
  friend class EventLoop;
  enum class Readiness : std::uint8_t { idle, unsorted, sorted };

  void sort_in();
  void withdraw();

  EventLoop& loop_;
  std::function<void()> work_;
  Deadline due_ = Deadline::max();
  Readiness readiness_ = Readiness::idle;
  std::uint32_t unsorted_index_ = 0;
  std::multimap<Deadline, Timer*>::iterator place_;
};

// Owns a non-blocking descriptor. Each `want_` gives one call, as soon as the descriptor is ready.
class Watch {
 public:
  Watch(EventLoop& loop, Descriptor descriptor, std::function<void()> on_readable,
        std::function<void()> on_writable = {});
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  int fd() const { return descriptor_.get(); }
  void want_read() { want(Poller::reading); }
  void want_write() { want(Poller::writing); }
  Descriptor release();
  void charge_to(TimeShare& share) {
    readable_.charge_to(share);
    writable_.charge_to(share);
  }

 private:
  friend class EventLoop;
  void want(Poller::Directions direction);
  void on_ready(Poller::Directions ready);
  bool poll_for(Poller::Directions directions);

  EventLoop& loop_;
  Descriptor descriptor_;
  Task readable_;
  Task writable_;
  Poller::Directions wanted_ = 0;
  Poller::Directions polled_ = 0;  // given up only when it proves unwanted, which most requests never see
  std::uint8_t unwanted_reports_ = 0;
};

// Hands work to a loop from any thread. It may outlive the loop, and then drops what it is given.
class Mailbox {
 public:
  void post(std::function<void()> work);

 private:
  friend class EventLoop;
  std::mutex mutex_;
  EventLoop* loop_ = nullptr;
  std::vector<std::function<void()>> posted_;
};

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  void run();  // until `stop`
  void stop();

  // When the present event began, or the sending that ends a turn.
  Deadline now() const { return now_; }
  // In all, for want of work. This clock times a peer without counting our own queues.
  SteadyClock::duration time_slept() const { return time_slept_; }
  // Whether other sockets wait for their turn.
  bool is_busy() const { return !later_.empty() || (running_ != nullptr && !running_->ready_.empty()); }

  // For a loop that serves several boxes: work is then done in short slices, and the shares take turns.
  void share_time(bool is_shared) { is_shared_ = is_shared; }
  bool is_shared() const { return is_shared_; }
  // Whether work that can pause should do so now.
  bool is_slice_over() const { return is_shared_ && SteadyClock::now() >= slice_ends_; }
  const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }
  // For one loop in the process.
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handler);

  template <class T, class... Arguments>
  T& spawn(Arguments&&... arguments) {
    return static_cast<T&>(adopt(std::make_unique<T>(std::forward<Arguments>(arguments)...)));
  }
  void notify(LoopOwned::Notice notice);
  // Destroys those that have left. The loop does so itself while it runs.
  void run_deferred_deletes();

 private:
  friend class Mailbox;
  friend class LoopOwned;
  friend class Task;
  friend class Timer;
  friend class Watch;

  LoopOwned& adopt(std::unique_ptr<LoopOwned> owned);
  void dispatch(const std::function<void()>& event);
  void settle();
  void run_first(std::deque<Task*>& tasks);
  void turn();
  void begin_slice();
  void run_last_tasks();
  void run_next_share();
  void enlist(std::shared_ptr<TimeShare> share);
  std::optional<Duration> time_to_wait() const;
  void fire_timers(Deadline due_by);
  void sort_timers();
  void take_posted_and_signals();
  void run_posted();

  Poller poller_;
  std::atomic<bool> is_stopped_ = false;
  std::vector<int> signals_;
  std::function<void(int)> on_signal_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Deadline now_ = SteadyClock::now();
  SteadyClock::duration time_slept_{};
  std::deque<Task*> soon_;
  std::deque<Task*> later_;
  std::deque<Task*> last_;
  std::deque<std::function<void()>> posted_;
  std::multimap<SteadyClock::duration, std::shared_ptr<TimeShare>> shares_;  // that have work, by time used
  TimeShare* running_ = nullptr;
  SteadyClock::duration least_used_{};
  Deadline slice_ends_ = Deadline::max();
  bool is_shared_ = false;
  std::multimap<Deadline, Timer*> timers_;
  std::vector<Timer*> unsorted_timers_;  // none is due before `sorting_`
  Timer sorting_{*this, [this] { sort_timers(); }};
  std::list<std::unique_ptr<LoopOwned>> owned_objects_;
  std::list<std::unique_ptr<LoopOwned>> deferred_deletes_;
};

// A callback that any thread may call. It runs `work` on the loop, unless this object is gone by then.
class Wakeup {
 public:
  Wakeup(EventLoop& loop, std::function<void()> work)
      : mailbox_(loop.mailbox()), work_(std::make_shared<std::function<void()>>(std::move(work))) {}

  std::function<void()> callback() const;

 private:
  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<std::function<void()>> work_;
};

}  // namespace keyweir
