#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "providers/response/known_values.hpp"

namespace keyweir {

class SecretPatterns;

// The patterns of the values that one host's responses are scrubbed of. Hundreds take too long to build on an
// event loop, so a thread builds them, and a caller builds only those of the values that have come since.
// Safe to share between threads.
class PatternCache : public std::enable_shared_from_this<PatternCache> {
 public:
  using Sources = std::set<std::shared_ptr<const KnownValues>>;

  static constexpr std::uint64_t most_inline_values = 32;

  // With `only_shared`, it takes only the values that boxes share.
  PatternCache(bool only_shared, Sources sources) : only_shared_(only_shared), sources_(std::move(sources)) {}

  // Whether `current` would be quick.
  bool is_ready();
  // False if it is ready. If not, `ready` is called once, from another thread, when the patterns are built.
  bool prepare(std::function<void()> ready);
  // Null if no value is known yet.
  std::shared_ptr<const SecretPatterns> current();

 private:
  struct Built {
    std::shared_ptr<const SecretPatterns> patterns;
    std::vector<std::uint64_t> versions;  // of each source
    std::uint64_t version = 0;            // their sum
    // Weak, since a value that is held is never forgotten.
    std::set<std::weak_ptr<const KnownValues::Parts>, std::owner_less<>> groups;
  };

  // Adds the values that `known` lacks to its patterns.
  std::shared_ptr<const Built> build(const Built& known) const;
  void build_all() noexcept;
  // These need the lock.
  std::uint64_t version();
  bool start_building();

  const bool only_shared_;
  const Sources sources_;
  std::mutex mutex_;
  std::uint64_t global_version_ = 0;
  std::uint64_t version_ = 0;
  std::shared_ptr<const Built> built_ = std::make_shared<Built>();
  std::shared_ptr<const Built> recent_ = built_;
  bool is_building_ = false;
  Deadline backoff_until_{};
  std::vector<std::function<void()>> waiting_;
};

}  // namespace keyweir
