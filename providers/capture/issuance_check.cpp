#include "providers/capture/issuance_check.hpp"

#include <fmt/format.h>

#include "providers/attach/slot.hpp"
#include "providers/aws/aws_request.hpp"
#include "providers/capture/graphql_aliases.hpp"
#include "providers/scrub/scrubber.hpp"

namespace keyweir {
namespace {

// Spares most requests to a provider with no rules from being read at all.
bool may_be_lfs(std::string_view target) { return contains(target, "%") || icontains(target, "lfs"); }

Refusal unless_permitted(const Provider& provider, std::string_view why, std::string_view entry,
                         std::string location) {
  return {
      RefusalCode::denied_by_rule,
      fmt::format("{} If you need it, ask the config's owner to add \"{}\" to `permit` of the provider '{}'.",
                  why, entry, provider.name),
      std::move(location)};
}

class IssuanceChecker {
 public:
  IssuanceChecker(const Account* granted, const Origin& origin, const RequestHead& head,
                  const std::string* body)
      : granted_(granted),
        origin_(origin),
        body_(body),
        operation_(head,
                   aws_service_of(granted != nullptr ? granted->provider.get() : nullptr, origin, head)) {}

  IssuanceCheck check(const Site& site) && {
    if (names_operation_in_body(site)) {
      result_.needs_body = true;
      if (body_ == nullptr) return std::move(result_);
      if (const auto read = read_form(); !read) return {.refusal = unreadable(read.error().message)};
    }
    if (operation_.aws.is_excessive && signs_for_aws(site))
      return {.refusal = unreadable("it has too many parameters")};
    for (const Account* account : site.with_issuance) {
      if (!exceptions(*account).permits(operation_)) find_captures(*account);
    }
    const Account& sealer = granted_ != nullptr ? *granted_ : *site.accounts.front();
    if (CaptureRule::git_lfs().scope.may_hold(operation_) && !sealer.provider->issuance.permits(operation_))
      add_capture(sealer, CaptureRule::git_lfs());
    for (const Account* account : site.with_issuance) {
      check_impersonation(*account);
      if (exceptions(*account).permits(operation_)) continue;
      check_issuing(*account);
      find_blanks(*account);
    }
    return std::move(result_);
  }

 private:
  // The provider whose credential is used answers for the request.
  const Provider& responsible_provider(const Account& account) const {
    return *(granted_ != nullptr ? *granted_ : account).provider;
  }
  const IssuanceRules& exceptions(const Account& account) const {
    return responsible_provider(account).issuance;
  }

  static Refusal unreadable(std::string_view why) {
    return {
        RefusalCode::unreadable_body,
        fmt::format("This request could ask for a credential, and cannot be read with certainty: {}.", why)};
  }

  static bool signs_for_aws(const Site& site) {
    return std::any_of(site.accounts.begin(), site.accounts.end(),
                       [](const Account* account) { return account->provider->has_slot(Slot::Kind::sigv4); });
  }

  Result<void> read_form() {
    constexpr std::size_t most_decoded_bytes = std::size_t{2} << 20;  // CloudWatch takes 1 MB, compressed
    const Fields& fields = operation_.head.fields;
    if (fields.find("X-Amz-Content-Sha256").value_or("").starts_with("STREAMING"))
      return Error{"its form is cut into chunks"};
    operation_.aws.read_form(*body_);
    if (!fields.find("Content-Encoding")) return {};
    const auto decoded = decode_body(fields, *body_, most_decoded_bytes);
    if (!decoded) return decoded.error();
    operation_.aws.read_form(*decoded);
    return {};
  }

  bool names_operation_in_body(const Site& site) const {
    return std::any_of(site.with_issuance.begin(), site.with_issuance.end(), [&](const Account* account) {
      const IssuanceRules& rules = account->provider->issuance;
      const auto by_scope = [&](const auto& rule) { return rule.scope.needs_body(operation_); };
      return std::any_of(rules.captures.begin(), rules.captures.end(), by_scope) ||
             std::any_of(rules.blanks.begin(), rules.blanks.end(), by_scope) ||
             std::any_of(rules.issuing.begin(), rules.issuing.end(),
                         [&](const OperationPattern& pattern) { return pattern.needs_body(operation_); });
    });
  }

  void find_captures(const Account& account) {
    for (const CaptureRule& rule : account.provider->issuance.captures) {
      if (!rule.scope.may_hold(operation_)) continue;
      add_capture(account, rule);
      is_captured_ = is_captured_ || (!rule.fields.empty() && rule.scope.plainly_holds(operation_));
    }
  }

  // Where several providers have a rule, the granted one seals.
  void add_capture(const Account& account, const CaptureRule& rule) {
    if (!result_.capture) result_.capture = std::make_unique<Capture>(account, origin_);
    if (&account == granted_) result_.capture->seal_for(account);
    result_.capture->add(rule);
  }

  void check_impersonation(const Account& account) {
    for (const std::string& glob : account.provider->issuance.impersonation) {
      for (const Field field : operation_.head.fields) {
        const std::string name = normal_header(field.name);
        if (!fits_glob(glob, name) || exceptions(account).permits(name)) continue;
        result_.refusal = unless_permitted(
            responsible_provider(account),
            "A header asks the origin to act as somebody else, which no rule has granted.", glob, "");
      }
    }
  }

  void check_issuing(const Account& account) {
    for (const OperationPattern& pattern : account.provider->issuance.issuing) {
      if (is_captured_ || !pattern.may_match(operation_)) continue;
      result_.refusal = unless_permitted(responsible_provider(account),
                                         "This request would give the box a credential, or another's rights.",
                                         pattern.text(), pattern.location());
    }
  }

  void find_blanks(const Account& account) {
    for (const BlankRule& rule : account.provider->issuance.blanks) {
      if (!rule.scope.may_hold(operation_)) continue;
      const std::size_t earlier = result_.blanked.size();
      std::copy_if(rule.fields.begin(), rule.fields.end(), std::back_inserter(result_.blanked),
                   [&](const std::string& field) {
                     return !exceptions(account).permits(field) &&
                            !(result_.capture && result_.capture->seals(field));
                   });
      const auto fields = std::span<const std::string>(result_.blanked).subspan(earlier);
      if (!rule.follows_aliases || fields.empty()) continue;
      result_.needs_body = result_.needs_body || !operation_.head.body.is_empty();
      const auto aliases =
          find_graphql_aliases(operation_.head, body_ != nullptr ? std::string_view(*body_) : "", fields);
      if (aliases) {
        result_.blanked.insert(result_.blanked.end(), aliases->begin(), aliases->end());
      } else {
        result_.refusal = unreadable(aliases.error().message);
      }
    }
  }

  const Account* granted_;
  const Origin& origin_;
  const std::string* body_;
  Operation operation_;
  bool is_captured_ = false;
  IssuanceCheck result_;
};

}  // namespace

IssuanceCheck IssuanceCheck::of(const Site& site, const Account* granted, const Origin& origin,
                                const RequestHead& head, const std::string* body) {
  if (site.accounts.empty() || (site.with_issuance.empty() && !may_be_lfs(head.target))) return {};
  // Each of the rules reads the path in several ways, on the event loop.
  constexpr std::size_t longest_path = 8192;
  if (!site.with_issuance.empty() && std::min(head.target.find('?'), head.target.size()) > longest_path) {
    return {.refusal =
                Refusal{RefusalCode::too_large,
                        fmt::format("A path on this provider's hosts has at most {} bytes.", longest_path),
                        {},
                        {},
                        414}};
  }
  return IssuanceChecker(granted, origin, head, body).check(site);
}

}  // namespace keyweir
