#include "providers/attach/sites.hpp"

#include <fmt/format.h>

#include "providers/mint/jwt.hpp"

namespace keyweir {
namespace {

std::string fixed_suffix(const HostPattern& pattern) {
  if (pattern.address()) return pattern.address()->to_string();
  const auto& labels = pattern.labels();
  const auto wildcard =
      std::find_if(labels.rbegin(), labels.rend(), [](const std::string& label) { return label[0] == '*'; });
  return fmt::format("{}", fmt::join(wildcard.base(), labels.end(), "."));
}

}  // namespace

Result<KnownValues::Group, Refusal> Account::remember_captured(std::string_view token) const {
  if (token.size() < KnownValues::least_size) return KnownValues::Group();
  // The box may read a JWT's claims, and long patterns are dear to build.
  if (claims_of(token).is_object()) token.remove_prefix(token.rfind('.') + 1);
  if (auto group = known->add_captured(provider->forms_of(token))) return group;
  return Refusal{
      RefusalCode::overloaded,
      fmt::format("More than {} captured tokens were used within a minute.", KnownValues::max_captured)};
}

std::optional<Account::CapturedToken> Account::captured_token_in(const RequestHead& head,
                                                                 const Slot& slot) const {
  if (provider->issuance.captures.empty()) return std::nullopt;
  // An issued token is a bearer token, even where the secret that earned it goes in another form.
  static const Slot bearer_slot;
  const Slot* bearer = &bearer_slot;
  const Slot* own = slot.kind == Slot::Kind::none || slot.kind == Slot::Kind::sigv4 ? bearer : &slot;
  const std::string_view authorization = head.fields.find("Authorization").value_or("");
  if (auto token = sealed.open(basic_pair(authorization).value_or(std::string(authorization)), "")) {
    return CapturedToken{*std::move(token), after_scheme(authorization, "Bearer") ? bearer : own};
  }
  auto token = sealed.open(slot.read(head).value_or(""), "");
  return token ? std::optional(CapturedToken{*std::move(token), own}) : std::nullopt;
}

void Site::add(const Account& account) {
  if (account.retired || std::count(accounts.begin(), accounts.end(), &account) > 0) return;
  const Provider& provider = *account.provider;
  accounts.push_back(&account);
  if (provider.has_slot(Slot::Kind::path)) with_path_slot.push_back(&account);
  if (!provider.issuance.empty()) with_issuance.push_back(&account);
  places.add(provider.places);
  passes_cookies &= provider.passes_cookies;
}

void Sites::add(const Account& account) {
  for (const HostPattern& pattern : account.provider->hosts) {
    auto& claims = claims_[fixed_suffix(pattern)];
    auto same = std::find_if(claims.begin(), claims.end(), [&](const Claim& claim) {
      return claim.pattern.covers(pattern) && pattern.covers(claim.pattern);
    });
    if (same == claims.end()) same = claims.insert(same, {pattern, {}});
    same->accounts.push_back(&account);
  }
}

const Site* Sites::find(const Host& host, std::uint16_t port) const {
  thread_local std::vector<const Claim*> matching;  // keeps its memory
  matching.clear();
  for (std::string_view suffix = host.text();;) {
    if (const auto found = claims_.find(suffix); found != claims_.end()) {
      for (const Claim& claim : found->second) {
        if (reaches(claim.pattern, host, port)) matching.push_back(&claim);
      }
    }
    const std::size_t dot = suffix.find('.');
    if (dot == std::string_view::npos) break;
    suffix.remove_prefix(dot + 1);
  }
  if (matching.empty()) return nullptr;

  const std::lock_guard lock(mutex_);
  const auto known = sites_.find(matching);
  return known != sites_.end() ? &known->second : &add_site(matching);
}

const Site& Sites::add_site(const std::vector<const Claim*>& claims) const {
  std::vector<const Account*> accounts;
  for (const Claim* claim : claims)
    accounts.insert(accounts.end(), claim->accounts.begin(), claim->accounts.end());
  PatternCache::Sources sources;
  for (const Account* account : accounts) sources.insert(account->known);
  std::shared_ptr<PatternCache>& patterns = patterns_[sources];
  if (!patterns) patterns = std::make_shared<PatternCache>(only_shared_, std::move(sources));
  Site& site = sites_.try_emplace(claims, patterns).first->second;
  for (const Account* account : accounts) site.add(*account);
  return site;
}

}  // namespace keyweir
