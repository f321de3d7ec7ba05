#include <fmt/core.h>
#include <sys/inotify.h>

#include "sandbox-adapters/workspace/files/relative_path.hpp"
#include "sandbox-adapters/workspace/files/watcher.hpp"

namespace keyweir::workspace {

const bool Watcher::has_events = true;

Watcher::Watcher() : queue_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)), is_complete_(queue_.get() >= 0) {}

void Watcher::add(int folder, std::string_view path, bool is_git) {
  if (!is_complete_) return;
  constexpr std::uint32_t names =
      IN_CREATE | IN_DELETE | IN_MOVE | IN_CLOSE_WRITE | IN_ONLYDIR | IN_EXCL_UNLINK;
  const int number = ::inotify_add_watch(queue_.get(), fmt::format("/proc/self/fd/{}", folder).c_str(),
                                         is_git ? names : names | IN_MODIFY | IN_ATTRIB);
  if (number < 0) {
    is_complete_ = false;
    return;
  }
  const std::lock_guard lock(mutex_);
  watched_.insert_or_assign(number, Watched{std::string(path), is_git});
}

std::vector<Watcher::Event> Watcher::take_events() {
  constexpr std::size_t most_events = 100'000;  // so that a busy box cannot keep us here
  using Kind = Event::Kind;
  std::vector<Event> events;
  alignas(inotify_event) std::array<char, 65536> buffer;
  const std::lock_guard lock(mutex_);
  for (ssize_t size = 0;
       events.size() < most_events && (size = ::read(queue_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
      const char* name = buffer.data() + at + sizeof(inotify_event);
      at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
      if ((event->mask & IN_Q_OVERFLOW) != 0) events.push_back({Kind::overflow, {}});
      if ((event->mask & IN_IGNORED) != 0) watched_.erase(event->wd);
      const auto found = watched_.find(event->wd);
      if (found == watched_.end() || event->len == 0) continue;
      const auto& [folder, is_git] = found->second;
      const Kind kind = is_git                                ? Kind::git
                        : (event->mask & IN_MODIFY) != 0      ? Kind::being_written
                        : (event->mask & IN_CLOSE_WRITE) != 0 ? Kind::closed
                        : (event->mask & IN_DELETE) != 0      ? Kind::removed
                                                              : Kind::changed;
      events.push_back({kind, is_git ? folder : join(folder, name)});
    }
  }
  return events;
}

}  // namespace keyweir::workspace
