#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "policy/decide/near_miss.hpp"
#include "policy/match/rule_index.hpp"
#include "policy/policy.hpp"

namespace keyweir {

// One policy's decision on one request. A thread makes one at a time.
class Evaluation {
 public:
  // A ceiling is given the provider that the policy under it chose, which is empty for none.
  Evaluation(const RuleIndex& index, bool asks_unlisted, const Request& request,
             std::optional<std::string_view> chosen_provider = {});

  // Throws if it takes too much StepLimit.
  Decision decide();

 private:
  // A rule that grants the request's head, and how much of the request it grants.
  struct Granting {
    const Endpoint* endpoint;
    const Rule* rule;
    std::string_view provider;
    MethodSet methods;
    bool is_temporary = false;
    std::vector<bool> actions{};  // for a body rule: which of the body's actions it covers
  };
  // Lists that each thread keeps between decisions, so that a decision need not allocate them.
  struct Lists {
    std::vector<const RuleIndex::Site*> sites;
    std::vector<RuleIndex::Entry> entries;
    std::vector<Granting> granting;
    std::vector<std::string_view> providers;
  };
  static Lists& lists_of_thread();

  void find_rules();
  std::vector<const Endpoint*> listed_endpoints() const;
  NeedBody need_body(BodyKind kind) const;
  template <class Predicate>
  bool any_rule(Predicate predicate) const;

  // The steps, in order. One that answers ends the decision.
  std::optional<Decision> check_heads();
  std::optional<Decision> check_bodies();
  void find_granting();
  void add_temporary(const TemporaryGrant& grant);
  std::optional<Decision> cover_actions();
  Decision decide_granted();
  Decision decide_ungranted();
  Decision conclude(Grant grant, bool is_held);

  void note_restriction(const RuleIndex::Entry& entry, std::uint64_t amount);
  bool adds_nothing(const Granting& one, const std::vector<const Granting*>& bodiless) const;
  template <class Predicate>
  bool is_wholly_given(Predicate gives) const;
  template <class Predicate>
  const Action* first_action_not_given(BodyKind kind, Predicate gives) const;
  Result<std::string_view, Refusal> choose_provider() const;
  std::vector<Cidr> granted_addresses() const;
  HostedTools granted_tools() const;
  const Action* action_to_blame() const;
  const Rule* rule_to_imitate() const;
  Refusal refuse_ungranted();
  std::optional<NeedBody> body_worth_showing() const;

  const RuleIndex& index_;
  const bool asks_unlisted_;
  const Request& request_;
  const std::optional<std::string_view> chosen_provider_;
  Reading reading_;
  Lists& lists_ = lists_of_thread();

  bool is_listed_ = false;
  bool has_body_rules_ = false;
  const Rule* ask_ = nullptr;         // the first that matches
  const Rule* expired_ = nullptr;     // one that would have granted the head
  const Rule* unreadable_ = nullptr;  // one that might have granted the body
  std::optional<NearMiss> near_miss_;
  std::vector<Charge> charges_;
  std::vector<Charge> budgets_;
};

}  // namespace keyweir
