#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "providers/capture/sealed_tokens.hpp"
#include "providers/scrub/pattern_cache.hpp"
#include "providers/stores/credential_cache.hpp"

namespace keyweir {

// A provider as one box uses it.
struct Account {
  static constexpr Duration retired_for = std::chrono::hours(24);

  struct CapturedToken {
    Secret token;
    const Slot* slot;  // where it is to be written
  };

  std::shared_ptr<const Provider> provider;
  std::shared_ptr<KnownValues> known;
  // Set if a reload took the provider or some of its hosts away. All that remains of it then is scrubbing.
  std::optional<Deadline> retired{};
  std::string placeholder{};
  SealedTokens sealed{};
  std::shared_ptr<CredentialCache> cache{};
  std::string other_placeholder{};  // under the other key, while that is being rolled

  // Responses are scrubbed of it at least for as long as the result is held.
  Result<KnownValues::Group, Refusal> remember_captured(std::string_view token) const;
  // What a sealed placeholder in `slot`, or in Authorization, stands for.
  std::optional<CapturedToken> captured_token_in(const RequestHead& head, const Slot& slot) const;
};

// The providers that share a host and port, with what they ask of its requests merged.
class Site {
 public:
  explicit Site(std::shared_ptr<PatternCache> cache = std::make_shared<PatternCache>(false,
                                                                                     PatternCache::Sources()))
      : patterns(std::move(cache)) {}

  const std::shared_ptr<PatternCache> patterns;  // of all that responses from here must not hold
  std::vector<const Account*> accounts;
  std::vector<const Account*> with_path_slot;
  std::vector<const Account*> with_issuance;
  CredentialPlaces places;
  bool passes_cookies = true;
  // Until then, no request needs to ask whether every account's value has been seen.
  mutable std::atomic<Deadline> primed_until{};

  void add(const Account& account);
};

// Finds a host's providers at a cost that does not grow with their number. Safe to share between threads.
class Sites {
 public:
  // With `only_shared`, a site has nothing but `patterns`, of the values that boxes share.
  explicit Sites(bool only_shared = false) : only_shared_(only_shared) {}

  // The account must outlive this object, and all are added before the first `find`.
  void add(const Account& account);
  // Null if this is no provider's host.
  const Site* find(const Host& host, std::uint16_t port) const;

 private:
  struct Claim {
    HostPattern pattern;
    std::vector<const Account*> accounts;
  };
  struct TextHash {
    using is_transparent = void;
    std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  };

  const Site& add_site(const std::vector<const Claim*>& claims) const;

  bool only_shared_;
  // By what follows the pattern's last wildcard.
  std::unordered_map<std::string, std::vector<Claim>, TextHash, std::equal_to<>> claims_;
  mutable std::mutex mutex_;
  // The config's patterns bound the keys; the names that a box makes up do not add to them.
  mutable std::map<std::vector<const Claim*>, Site> sites_;
  // Hosts with the same providers are scrubbed of the same values, which may be thousands.
  mutable std::map<PatternCache::Sources, std::shared_ptr<PatternCache>> patterns_;
};

}  // namespace keyweir
