#include "proxy/io/event_loop.hpp"

#include <sys/socket.h>

#include <random>
#include <thread>

#include "support/catch.hpp"

using namespace keyweir;

namespace {

struct SocketPair {
  Descriptor ours;
  Descriptor theirs;
};

SocketPair readable_pair() {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  REQUIRE(::write(ends[1], "x", 1) == 1);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void run_for_a_moment(EventLoop& loop) {
  Timer end(loop, [&] { loop.stop(); });
  end.set(Duration(20));
  loop.run();
}

}  // namespace

TEST_CASE("a turn handles input, then timers, then output") {
  EventLoop loop;
  std::string order;
  Task output(loop, [&] { order += "output"; });
  Task at_once(loop, [&] { order += "soon "; });
  Timer timer(loop, [&] { order += "timer "; });
  SocketPair sockets = readable_pair();
  Watch watch(loop, std::move(sockets.ours), [&] {
    order += "input ";
    output.run_last();
    at_once.run_soon();
  });
  timer.set(loop.now());
  watch.want_read();
  run_for_a_moment(loop);
  CHECK(order == "input soon timer output");
}

TEST_CASE("each wish gives one call, though the socket stays ready") {
  EventLoop loop;
  int reads = 0;
  int writes = 0;
  SocketPair sockets = readable_pair();
  Watch watch(
      loop, std::move(sockets.ours), [&] { ++reads; }, [&] { ++writes; });
  watch.want_read();
  watch.want_write();
  Timer again(loop, [&] { watch.want_read(); });
  again.set(loop.now());
  int turns = 0;
  Task spin(loop, [&] { ++turns == 10 ? loop.stop() : spin.run_later(); });
  spin.run_later();
  loop.run();
  CHECK(reads == 2);
  CHECK(writes == 1);
}

TEST_CASE("a watch that is destroyed is not called, though it was ready in the same turn") {
  EventLoop loop;
  int calls = 0;
  std::array<SocketPair, 2> sockets{readable_pair(), readable_pair()};
  std::array<std::optional<Watch>, 2> watches;
  for (const std::size_t i : {0, 1}) {
    watches[i].emplace(loop, std::move(sockets[i].ours), [&, i] {
      ++calls;
      watches[1 - i].reset();
    });
    watches[i]->want_read();
  }
  run_for_a_moment(loop);
  CHECK(calls == 1);
}

TEST_CASE("mail from another thread arrives whole and in order") {
  EventLoop loop;
  std::vector<int> received;
  std::thread sender([&, mailbox = loop.mailbox()] {
    for (int i = 0; i < 10'000; ++i) mailbox->post([&, i] { received.push_back(i); });
    mailbox->post([&] { loop.stop(); });
  });
  loop.run();
  sender.join();
  CHECK(received.size() == 10'000);
  CHECK(std::is_sorted(received.begin(), received.end()));
}

// Some are near and some over a second off, since those are kept in different ways.
TEST_CASE("timers fire once, in order and not early, however they were moved, cleared or destroyed") {
  const bool is_stalled = GENERATE(false, true);
  CAPTURE(is_stalled);
  std::mt19937 random(1);
  EventLoop loop;
  const Deadline start = loop.now();
  std::vector<std::optional<Timer>> timers(300);
  std::vector<Deadline> due(timers.size(), Deadline::max());
  std::vector<Deadline> fired;
  for (int round = 0; round < 3000; ++round) {
    const std::size_t i = random() % timers.size();
    if (!timers[i]) {
      timers[i].emplace(loop, [&, i] {
        CHECK(SteadyClock::now() >= due[i]);
        fired.push_back(due[i]);
      });
    }
    const auto choice = random() % 6;
    due[i] = choice < 2 ? Deadline::max() : start + Duration(800 + random() % 400);
    choice == 0 ? timers[i].reset() : choice == 1 ? timers[i]->clear() : timers[i]->set(due[i]);
  }
  Timer end(loop, [&] { loop.stop(); });
  end.set(start + Duration(1201));
  if (is_stalled) std::this_thread::sleep_until(start + Duration(1100));  // so that many are due in one turn
  loop.run();
  std::erase(due, Deadline::max());
  std::sort(due.begin(), due.end());
  CHECK(due.size() > 100);
  CHECK(fired == due);
}
