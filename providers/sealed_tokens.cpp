#include "providers/sealed_tokens.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/seal.hpp"
#include "base/text.hpp"
#include "providers/mint/jwt.hpp"

namespace keyweir {
namespace {

// With the format's version. Its length keeps what follows valid base64, as a JWT's signature must be.
constexpr std::string_view sealed_mark = "keyweir1";

}  // namespace

std::string SealedTokens::seal(std::string_view token, std::string_view field,
                               WallClock::time_point expires) const {
  // Clients read a JWT's claims, which are worthless without its signature.
  std::string_view shown = token.starts_with(prefix_) ? std::string_view(prefix_) : "";
  if (claims_of(token).is_object()) shown = token.substr(0, token.rfind('.') + 1);

  const auto milliseconds = std::chrono::duration_cast<Duration>(expires.time_since_epoch()).count();
  Secret content(fmt::format("{} {} ", std::max<Duration::rep>(milliseconds, 0), percent_encode(field)));
  content.append(token);
  return fmt::format("{}{}{}", shown, sealed_mark,
                     to_base64url(keyweir::seal(key_.reveal(), content.reveal())));
}

std::optional<Secret> SealedTokens::open(std::string_view text, std::string_view field) const {
  const std::size_t mark = text.rfind(sealed_mark);
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string sealed = from_base64(text.substr(mark + sealed_mark.size())).value_or("");
  auto content = unseal(key_.reveal(), sealed);
  if (!content && !earlier_key_.reveal().empty()) content = unseal(earlier_key_.reveal(), sealed);
  if (!content) return std::nullopt;

  const std::string_view plain = content->reveal();
  const std::size_t space = plain.find(' ');
  const WallClock::time_point expires(Duration(parse_number(plain.substr(0, space)).value_or(0)));
  const std::string binding = fmt::format(" {} ", percent_encode(field));
  if (WallClock::now() >= expires || !plain.substr(space).starts_with(binding)) return std::nullopt;
  return Secret(plain.substr(space + binding.size()));
}

}  // namespace keyweir
