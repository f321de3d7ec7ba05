#include "policy/decide/evaluation.hpp"

#include <fmt/core.h>

#include "policy/decide/hint.hpp"
#include "policy/decide/oversight.hpp"
#include "policy/decide/refusals.hpp"

namespace keyweir {
namespace {

// Such a rule takes something away from what others grant, so it is matched broadly.
bool restricts(const Rule& rule) { return rule.effect != Effect::allow || rule.is_counted(); }

// Rules that say the same share a counter, and the tightest of them holds.
void add_charge(std::vector<Charge>& charges, const RuleIndex::Entry& entry, const RateLimit& limit,
                std::uint64_t amount) {
  Charge charge{
      fmt::format("{} {} {}", entry.endpoint->host.to_string(), limit.period.count(), entry.rule->text),
      entry.rule->location, limit, amount};
  const auto twin = std::find_if(charges.begin(), charges.end(),
                                 [&](const Charge& other) { return other.counter == charge.counter; });
  if (twin == charges.end()) {
    charges.push_back(std::move(charge));
  } else if (charge.limit.count < twin->limit.count) {
    *twin = std::move(charge);
  }
}

bool names_aws_operations(const Rule& rule) { return !rule.aws.empty(); }

constexpr auto by_any_rule = [](const auto&) { return true; };

}  // namespace

Evaluation::Evaluation(const RuleIndex& index, bool asks_unlisted, const Request& request,
                       std::optional<std::string_view> chosen_provider)
    : index_(index),
      asks_unlisted_(asks_unlisted),
      request_(request),
      chosen_provider_(chosen_provider),
      reading_(request) {}

Evaluation::Lists& Evaluation::lists_of_thread() {
  thread_local Lists lists;
  return lists;
}

template <class Predicate>
const Action* Evaluation::first_action_not_given(BodyKind kind, Predicate gives) const {
  const std::vector<Action>& actions = request_.content(kind)->actions;
  for (std::size_t i = 0; i < actions.size(); ++i) {
    const auto covers_it = [&](const Granting& one) {
      return one.rule->body && one.rule->body->kind == kind && one.actions[i] && gives(one);
    };
    if (std::none_of(lists_.granting.begin(), lists_.granting.end(), covers_it)) return &actions[i];
  }
  return nullptr;
}

// With an override either method may be the one that runs, and a body may hold many actions. So a credential
// or an address that the policy gives to only some of them is not given to the request.
template <class Predicate>
bool Evaluation::is_wholly_given(Predicate gives) const {
  MethodSet methods = 0;
  std::array<bool, body_kinds.size()> has_tried{};
  for (const Granting& one : lists_.granting) {
    if (!gives(one)) continue;
    if (!one.rule->body) {
      methods |= one.methods;
      if (methods == reading_.narrow_methods()) return true;
    } else if (const BodyKind kind = one.rule->body->kind;
               !std::exchange(has_tried[static_cast<std::size_t>(kind)], true)) {
      if (one.methods == reading_.narrow_methods() && first_action_not_given(kind, gives) == nullptr)
        return true;
    }
  }
  return false;
}

// Of those whose path may match, and of the temporary grants for this origin.
template <class Predicate>
bool Evaluation::any_rule(Predicate predicate) const {
  const auto in_entry = [&](const RuleIndex::Entry& entry) { return predicate(*entry.rule); };
  const auto in_grant = [&](const TemporaryGrant& grant) {
    const std::vector<Rule>& rules = grant.endpoint->rules;
    return grant.endpoint->host.matches(request_.origin) &&
           std::any_of(rules.begin(), rules.end(), predicate);
  };
  return std::any_of(lists_.entries.begin(), lists_.entries.end(), in_entry) ||
         (request_.temporary != nullptr &&
          std::any_of(request_.temporary->begin(), request_.temporary->end(), in_grant));
}

Decision Evaluation::decide() {
  find_rules();
  if (any_rule(names_aws_operations) && AwsOperation::needs_body(request_)) return NeedBody{BodyKind::aws};
  if (auto decision = check_heads()) return *std::move(decision);
  if (auto decision = check_bodies()) return *std::move(decision);
  find_granting();
  if (auto decision = cover_actions()) return *std::move(decision);
  return is_wholly_given(by_any_rule) ? decide_granted() : decide_ungranted();
}

void Evaluation::find_rules() {
  index_.find_sites(request_.origin.host, request_.origin.port, lists_.sites);
  auto& entries = lists_.entries;
  entries.clear();
  for (const RuleIndex::Site* site : lists_.sites) {
    if (site->inspected.empty() || site->scheme != request_.origin.scheme) continue;
    is_listed_ = true;
    index_.find_rules(*site, reading_, entries);
  }
  // The order of the file changes no verdict. It only settles which of several rules is named.
  std::sort(entries.begin(), entries.end());
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
}

std::vector<const Endpoint*> Evaluation::listed_endpoints() const {
  std::vector<const Endpoint*> endpoints;
  for (const RuleIndex::Site* site : lists_.sites) {
    if (site->scheme != request_.origin.scheme) continue;
    endpoints.insert(endpoints.end(), site->inspected.begin(), site->inspected.end());
  }
  return endpoints;
}

// One reading serves every rule here, and those of the policy under a ceiling.
NeedBody Evaluation::need_body(BodyKind kind) const {
  const Content* earlier = request_.content(kind);
  NeedBody need{kind, earlier != nullptr ? earlier->kept.value_or(KeyPaths()) : KeyPaths()};
  any_rule([&](const Rule& rule) {
    if (rule.body && rule.body->kind == kind) rule.body->arguments.add_paths_to(need.paths);
    return false;
  });
  return need;
}

std::optional<Decision> Evaluation::check_heads() {
  for (const RuleIndex::Entry& entry : lists_.entries) {
    const Rule& rule = *entry.rule;
    has_body_rules_ = has_body_rules_ || rule.body;
    if (rule.body || !restricts(rule) || rule.has_expired(request_.now) || !rule.matches_broadly(reading_))
      continue;
    if (rule.effect != Effect::deny) {
      if (!request_.is_message) note_restriction(entry, 1);
      continue;
    }
    const Condition* unclear =
        rule.headers.first_unclear(reading_.headers(rule.headers), reading_.step_limit());
    return unclear != nullptr ? refusals::unclear(reading_, rule, *unclear)
                              : refusals::denied(reading_, rule, nullptr);
  }
  return std::nullopt;
}

std::optional<Decision> Evaluation::check_bodies() {
  if (!has_body_rules_) return std::nullopt;
  for (const RuleIndex::Entry& entry : lists_.entries) {
    const Rule& rule = *entry.rule;
    if (!rule.body || rule.has_expired(request_.now)) continue;
    if (request_.websocket && rule.bars_upgrades() &&
        (rule.query.empty() || rule.query.matches_broadly(reading_.query(), reading_.step_limit()))) {
      return refusals::unread_frames(reading_, rule);
    }
    if (!restricts(rule) || !rule.matches_broadly(reading_)) continue;
    const Content* content = content_for(rule, request_);
    if (content == nullptr) return need_body(rule.body->kind);
    if (!content->is_readable()) return refusals::unreadable(reading_, rule, *content);
    bool is_concerned = false;
    std::uint64_t count = 0;
    for (const Action& action : content->actions) {
      if (!rule.body->concerns(action, reading_.step_limit())) continue;
      const Condition* unclear = rule.body->binds(action) ? rule.body->arguments.first_unclear(
                                                                *action.arguments, reading_.step_limit())
                                                          : nullptr;
      if (unclear != nullptr) return refusals::unclear(reading_, rule, *unclear);
      if (rule.effect == Effect::deny) return refusals::denied(reading_, rule, &action);
      is_concerned = true;
      if (action.kind != Action::Kind::push_options) ++count;
    }
    if (is_concerned) note_restriction(entry, count);
    // Tokens are counted for a whole WebSocket, whichever messages it will carry.
    if (rule.budget && request_.websocket && content->actions.empty())
      add_charge(budgets_, entry, *rule.budget, 0);
  }
  return std::nullopt;
}

void Evaluation::note_restriction(const RuleIndex::Entry& entry, std::uint64_t amount) {
  const Rule& rule = *entry.rule;
  if (rule.effect == Effect::ask && ask_ == nullptr) ask_ = &rule;
  if (rule.limit) add_charge(charges_, entry, *rule.limit, amount);
  if (rule.budget) add_charge(budgets_, entry, *rule.budget, 0);
}

void Evaluation::find_granting() {
  lists_.granting.clear();
  for (const auto& [endpoint, rule] : lists_.entries) {
    const MethodSet methods = rule->effect == Effect::deny ? 0 : rule->grants(reading_);
    if (methods == 0) continue;
    if (rule->has_expired(request_.now)) {
      expired_ = rule;
    } else {
      lists_.granting.push_back({endpoint, rule, endpoint->provider, methods});
    }
  }
  if (request_.temporary == nullptr) return;
  for (const TemporaryGrant& grant : *request_.temporary) {
    if (request_.now < grant.expires && grant.endpoint->host.matches(request_.origin)) add_temporary(grant);
  }
}

// It counts as if it stood in each of the policy's endpoints for this origin.
void Evaluation::add_temporary(const TemporaryGrant& grant) {
  for (const Rule& rule : grant.endpoint->rules) {
    const MethodSet methods = rule.grants(reading_);
    if (methods == 0) continue;
    has_body_rules_ = has_body_rules_ || rule.body;
    for (const Endpoint* endpoint : is_listed_ ? listed_endpoints() : std::vector{grant.endpoint.get()}) {
      const std::string_view provider = grant.with_credential ? endpoint->provider : std::string_view();
      lists_.granting.push_back({endpoint, &rule, provider, methods, true});
      if (is_listed_ && !grant.addresses.empty())
        lists_.granting.push_back({grant.endpoint.get(), &rule, provider, methods, true});
    }
  }
}

// Whether one of the rules that grant the request whatever its body gives all that this one could.
bool Evaluation::adds_nothing(const Granting& one, const std::vector<const Granting*>& bodiless) const {
  const auto gives_as_much = [&](const Granting* other) {
    return (one.provider.empty() || other->provider == one.provider) &&
           one.rule->hosted.without(other->rule->hosted).empty() &&
           (one.endpoint->addresses.empty() || other->endpoint == one.endpoint);
  };
  return !(one.rule->approved && ask_ != nullptr) &&
         std::any_of(bodiless.begin(), bodiless.end(), gives_as_much);
}

std::optional<Decision> Evaluation::cover_actions() {
  if (!has_body_rules_) return std::nullopt;
  std::vector<const Granting*> bodiless;
  for (const Granting& one : lists_.granting) {
    if (!one.rule->body && one.methods == reading_.narrow_methods()) bodiless.push_back(&one);
  }
  for (Granting& one : lists_.granting) {
    if (!one.rule->body) continue;
    const bool is_needed = !adds_nothing(one, bodiless);
    const Content* content = is_needed ? content_for(*one.rule, request_) : nullptr;
    if (is_needed && content == nullptr) return need_body(one.rule->body->kind);
    if (content == nullptr || !content->is_readable()) {
      if (is_needed && unreadable_ == nullptr) unreadable_ = one.rule;
      one.methods = 0;
      continue;
    }
    reading_.step_limit().spend(content->actions.size());
    for (const Action& action : content->actions)
      one.actions.push_back(one.rule->body->covers(action, reading_.step_limit()));
  }
  std::erase_if(lists_.granting, [](const Granting& one) { return one.methods == 0; });
  return std::nullopt;
}

// Empty for no credential.
Result<std::string_view, Refusal> Evaluation::choose_provider() const {
  const auto is_given = [&](std::string_view name) {
    return is_wholly_given([&](const Granting& one) { return one.provider == name; });
  };
  if (chosen_provider_) {
    if (chosen_provider_->empty() || is_given(*chosen_provider_)) return *chosen_provider_;
    return refusals::without_provider(reading_, *chosen_provider_);
  }
  std::vector<std::string_view>& names = lists_.providers;
  names.clear();
  for (const Granting& one : lists_.granting) {
    if (one.provider.empty() || std::find(names.begin(), names.end(), one.provider) != names.end()) continue;
    if (is_given(one.provider)) names.push_back(one.provider);
  }
  if (names.size() < 2) return names.empty() ? std::string_view() : names.front();

  const auto& carries = request_.carries_placeholder_of;
  if (carries && std::count_if(names.begin(), names.end(), carries) == 1) {
    return *std::find_if(names.begin(), names.end(), carries);
  }
  std::sort(names.begin(), names.end());
  return refusals::ambiguous(reading_, names);
}

std::vector<Cidr> Evaluation::granted_addresses() const {
  std::vector<Cidr> addresses;
  const Endpoint* previous = nullptr;
  for (const Granting& one : lists_.granting) {
    if (std::exchange(previous, one.endpoint) == one.endpoint) continue;
    for (const Cidr& range : one.endpoint->addresses) {
      const auto lists_it = [&](const Granting& other) {
        const std::vector<Cidr>& ranges = other.endpoint->addresses;
        return std::find(ranges.begin(), ranges.end(), range) != ranges.end();
      };
      if ((!has_body_rules_ && !reading_.has_override()) || is_wholly_given(lists_it))
        addresses.push_back(range);
    }
  }
  return addresses;
}

HostedTools Evaluation::granted_tools() const {
  HostedTools tools;
  for (const HostedTool tool : hosted_tool_kinds) {
    const auto names_it = [tool](const Granting& one) { return one.rule->hosted.has(tool); };
    if (is_wholly_given(names_it)) tools.add(tool);
  }
  return tools;
}

// No rule needs it, but a person, or whoever learns a policy from the log, is to see what the request does.
std::optional<NeedBody> Evaluation::body_worth_showing() const {
  if (AwsOperation::needs_body(request_)) return NeedBody{BodyKind::aws};
  const auto kind = request_.is_s3 ? std::nullopt : likely_body_kind(request_);
  if (!kind || request_.content(*kind) != nullptr) return std::nullopt;
  return need_body(*kind);
}

Decision Evaluation::decide_granted() {
  const auto provider = choose_provider();
  if (!provider) return provider.error();
  const auto& granting = lists_.granting;
  const bool is_held =
      ask_ != nullptr && !is_wholly_given([](const Granting& one) { return one.rule->approved; });
  if (const auto need = is_held || request_.is_learning ? body_worth_showing() : std::nullopt) return *need;
  const MethodSet own_method = narrow_method(request_.method);
  auto named = std::find_if(granting.begin(), granting.end(), [&](const Granting& one) {
    return (one.methods & own_method) != 0 && (provider->empty() || one.provider == *provider) &&
           (one.actions.empty() || one.actions.front());
  });
  Grant grant(request_.origin, is_held ? ask_->location : named->rule->location, std::string(*provider),
              granted_addresses());
  grant.wording_ = is_held ? ask_->wording : named->rule->wording;
  grant.hosted_ = granted_tools();
  for (const Granting& one : granting) grant.expire_by(one.rule->expires);
  if (granting.back().is_temporary) {
    const auto is_permanent = [](const Granting& one) { return !one.is_temporary; };
    const auto is_approved = [](const Granting& one) { return !one.is_temporary && one.rule->approved; };
    if (named->is_temporary || !is_wholly_given(is_permanent) ||
        (ask_ != nullptr && !is_wholly_given(is_approved))) {
      grant.basis_ = Grant::Basis::temporary;
    }
  }
  return conclude(std::move(grant), is_held);
}

Decision Evaluation::decide_ungranted() {
  near_miss_ = NearMiss::among(lists_.entries, action_to_blame(), reading_);
  if (near_miss_ && near_miss_->needs_body) return need_body(near_miss_->rule->body->kind);
  if (near_miss_ && near_miss_->unclear != nullptr)
    return refusals::unclear(reading_, *near_miss_->rule, *near_miss_->unclear);
  // `ANY` in a deny does not cover TRACE, so only a rule that names it may let it pass.
  const bool is_ordinary = (reading_.narrow_methods() & ~any_method()) == 0;
  if (!(asks_unlisted_ || request_.is_learning) || !is_ordinary || unreadable_ != nullptr) {
    // So that the hint names just the refs or the fields.
    const auto need = unreadable_ == nullptr ? body_worth_showing() : std::nullopt;
    if (need && (need->kind == BodyKind::graphql || need->kind == BodyKind::git_push ||
                 need->kind == BodyKind::session || need->kind == BodyKind::aws))
      return *need;
    return refuse_ungranted();
  }
  if (!chosen_provider_.value_or("").empty()) return refusals::without_provider(reading_, *chosen_provider_);
  if (const auto need = body_worth_showing()) return *need;

  const bool is_held = !request_.is_learning || ask_ != nullptr;
  Grant grant(request_.origin, {}, {}, {});
  if (!is_held) {
    grant.basis_ = Grant::Basis::learning;
  } else {
    for (const Endpoint* endpoint : listed_endpoints()) {
      grant.addresses_.insert(grant.addresses_.end(), endpoint->addresses.begin(), endpoint->addresses.end());
    }
  }
  grant.is_listed_ = is_held && is_listed_;
  return conclude(std::move(grant), is_held);
}

const Action* Evaluation::action_to_blame() const {
  for (const Granting& one : lists_.granting) {
    if (one.rule->body) return first_action_not_given(one.rule->body->kind, by_any_rule);
  }
  return nullptr;
}

// A hint keeps this rule's conditions, so that following it lifts no more than it must.
const Rule* Evaluation::rule_to_imitate() const {
  if (near_miss_) return near_miss_->rule;
  const Rule* found = nullptr;
  for (const Granting& one : lists_.granting) {
    const bool has_a_part =
        one.actions.empty() || std::count(one.actions.begin(), one.actions.end(), true) > 0;
    if (has_a_part &&
        (found == nullptr || (found->effect == Effect::ask && one.rule->effect == Effect::allow)))
      found = one.rule;
  }
  return found != nullptr ? found : expired_;
}

Refusal Evaluation::refuse_ungranted() {
  const HintBasis basis{rule_to_imitate(), any_rule(names_aws_operations)};
  if (unreadable_ != nullptr)
    return refusals::unreadable(reading_, *unreadable_, *content_for(*unreadable_, request_));
  for (const Granting& one : lists_.granting) {
    if (!one.rule->body) continue;
    const Action* action = first_action_not_given(one.rule->body->kind, by_any_rule);
    if (expired_ != nullptr &&
        (!expired_->body || action == nullptr || expired_->body->covers(*action, reading_.step_limit())))
      break;
    return refusals::unmatched(reading_, action, near_miss_, basis);
  }
  if (expired_ != nullptr) return refusals::expired(reading_, *expired_, basis);
  if (is_listed_) return refusals::unmatched(reading_, nullptr, near_miss_, basis);
  return refusals::unlisted(reading_, !lists_.sites.empty() && !RuleIndex::any_inspected(lists_.sites));
}

Decision Evaluation::conclude(Grant grant, bool is_held) {
  grant.charges_ = std::move(charges_);
  grant.budgets_ = std::move(budgets_);
  if (!is_held) return grant;
  grant.basis_ = Grant::Basis::approved;
  if (request_.is_approved) return grant;
  if (const auto& address = request_.origin.host.address()) {  // nobody is asked in vain
    if (const auto reachable = grant.check_address(*address); !reachable) return reachable.error();
  }
  return Hold{
      ask_ != nullptr ? ask_->location : "", ask_ != nullptr ? ask_->reason : "", grant.provider(),
      rule_that_allows(reading_, {rule_to_imitate(), any_rule(names_aws_operations), ask_ != nullptr}),
      ask_ != nullptr ? ask_->wording : nullptr};
}

}  // namespace keyweir
