#include "providers/scrub/pattern_cache.hpp"

#include <fmt/core.h>

#include <system_error>
#include <utility>

#include "base/os/log.hpp"
#include "base/os/quiet_thread.hpp"
#include "providers/scrub/patterns.hpp"

namespace keyweir {

bool PatternCache::is_ready() {
  const std::lock_guard lock(mutex_);
  return version() <= built_->version + most_inline_values;
}

bool PatternCache::prepare(std::function<void()> ready) {
  const std::lock_guard lock(mutex_);
  if (version() <= built_->version + most_inline_values || !start_building()) return false;
  waiting_.push_back(std::move(ready));
  return true;
}

std::shared_ptr<const SecretPatterns> PatternCache::current() {
  const std::lock_guard lock(mutex_);
  if (version() <= built_->version) return built_->patterns;
  if (version_ > recent_->version) recent_ = build(*built_);
  // Two layers take two passes over each response. But where boxes come and go, there is always a new value,
  // and building them all for each would keep a processor busy.
  const bool is_far_behind = version_ > built_->version + most_inline_values / 2;
  if (version_ > most_inline_values && (is_far_behind || SteadyClock::now() >= backoff_until_))
    start_building();
  return recent_->patterns;
}

// It grows by one or more with each new value.
std::uint64_t PatternCache::version() {
  const std::uint64_t global_version = KnownValues::global_version();
  if (std::exchange(global_version_, global_version) == global_version) return version_;
  version_ = 0;
  for (const auto& source : sources_) version_ += source->version(only_shared_);
  return version_;
}

std::shared_ptr<const PatternCache::Built> PatternCache::build(const Built& known) const {
  const auto made = std::make_shared<Built>();
  std::vector<KnownValues::Group> groups;
  std::vector<std::string_view> secrets;
  for (const auto& source : sources_) {
    const std::uint64_t known_version = known.versions.empty() ? 0 : known.versions[made->versions.size()];
    made->version += made->versions.emplace_back(source->version(only_shared_));
    if (made->versions.back() == known_version) continue;
    for (KnownValues::Group& group : source->all(known_version)) {
      if ((only_shared_ && !group->is_shared) || known.groups.contains(group)) continue;
      made->groups.insert(group);
      for (const Secret& part : groups.emplace_back(std::move(group))->values) {
        if (!only_shared_ || part.reveal().size() >= KnownValues::least_shared_size)
          secrets.push_back(part.reveal());
      }
    }
  }
  made->patterns =
      secrets.empty() ? known.patterns : std::make_shared<SecretPatterns>(secrets, known.patterns);
  return made;
}

// Without a thread, callers build what they lack.
bool PatternCache::start_building() {
  try {
    if (!is_building_) start_quiet_thread([self = shared_from_this()] { self->build_all(); }).detach();
  } catch (const std::system_error&) {
    return false;
  }
  is_building_ = true;
  return true;
}

void PatternCache::build_all() noexcept {
  constexpr int backoff_factor = 20;
  const Deadline started = SteadyClock::now();
  std::shared_ptr<const Built> made;
  try {
    made = build({});
  } catch (const std::exception& error) {
    log_line(fmt::format("internal error: {}", error.what()));
  }
  std::unique_lock lock(mutex_);
  if (made) {
    recent_ = made;
    built_.swap(made);  // the old ones are freed outside the lock
  }
  is_building_ = false;
  backoff_until_ = started + (SteadyClock::now() - started) * backoff_factor;
  const auto waiting = std::exchange(waiting_, {});
  lock.unlock();
  for (const auto& ready : waiting) ready();
}

}  // namespace keyweir
