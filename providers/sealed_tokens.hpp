#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/secret.hpp"
#include "base/time.hpp"

namespace keyweir {

// Placeholders for captured tokens. Each holds its token, encrypted, so nothing is stored and any process
// with the same key can open it.
class SealedTokens {
 public:
  SealedTokens() = default;
  // The key is one box's and one provider's. A token that starts with `prefix` gets a placeholder that does.
  SealedTokens(Secret key, std::string_view prefix) : key_(std::move(key)), prefix_(prefix) {}
  // Seals with `key` from now on. What the earlier key sealed still opens.
  void seal_with(Secret key) { earlier_key_ = std::exchange(key_, std::move(key)); }

  // `field` is the one request field in which it may be opened, or empty for the credential's slot.
  std::string seal(std::string_view token, std::string_view field, WallClock::time_point expires) const;
  // Nothing unless `text` ends in a placeholder that was sealed with this key and field, and has not expired.
  std::optional<Secret> open(std::string_view text, std::string_view field) const;

 private:
  Secret key_;
  Secret earlier_key_;
  std::string prefix_;
};

}  // namespace keyweir
