#include "policy/load/warnings.hpp"

#include <fmt/core.h>

#include "base/text/text.hpp"
#include "policy/aws/services.hpp"
#include "policy/body/session.hpp"
#include "policy/diff/comparison.hpp"

namespace keyweir {
namespace {

// Searches a policy against itself.
class PolicyLinter {
 public:
  PolicyLinter(const Policy& policy, WallClock::time_point now) : comparison_(policy, policy, now) {}

  std::vector<std::string> run() {
    for (const Endpoint& endpoint : comparison_.policy.endpoints()) {
      if (const auto& address = endpoint.host.address();
          address && classify(*address) == AddressClass::forbidden) {
        warn(endpoint.location,
             "this endpoint can never match: no box may reach a link-local, cloud metadata or non-unicast "
             "address");
        continue;
      }
      if (endpoint.tunnel) comparison_.decide_rule(endpoint.location, [&] { check_tunnel(endpoint); });
      // Of a git item, the first rule is the one that moves the commits.
      for (const Rule& rule : endpoint.rules) {
        if (!rule.continues_item)
          comparison_.decide_rule(rule.location, [&] { check_rule({&endpoint, &rule}); });
      }
    }
    for (const Undecided& undecided : comparison_.excess.undecided) {
      warn(undecided.rule, fmt::format("this rule was not fully checked, since {}", undecided.reason));
    }
    return std::move(warnings_);
  }

 private:
  void warn(const std::string& location, const std::string& text) {
    warnings_.push_back(printable(fmt::format("{}: {}", location, text)));
  }

  void check_tunnel(const Endpoint& tunnel) {
    const auto origins = comparison_.origins(tunnel, tunnel);
    if (std::none_of(origins.begin(), origins.end(),
                     [&](const Origin& origin) { return comparison_.other_tunnel(origin).has_value(); })) {
      warn(tunnel.location,
           "this tunnel can never match: an endpoint with rules has the same host and port, and wins");
    }
  }

  std::optional<Witness> find(const RequestGoal& goal, const Endpoint& first, const Endpoint& second) {
    for (const Origin& origin : comparison_.origins(first, second)) {
      if (auto witness = comparison_.search.find(goal, origin)) return witness;
    }
    return std::nullopt;
  }

  void check_rule(const PlacedRule& placed) {
    const Rule& rule = *placed.rule;
    check_query(placed);
    check_aws(placed);
    if (rule.effect == Effect::deny) return;
    if (rule.has_expired(comparison_.now)) {
      return warn(rule.location, fmt::format("{} can never match: it has expired", rule.to_string()));
    }
    if (!find({&rule}, *placed.endpoint, *placed.endpoint)) {
      const Rule* deny = comparison_.search.in_the_way();
      return warn(
          rule.location,
          fmt::format("{} can never match: {}", rule.to_string(),
                      deny != nullptr ? fmt::format("all that it covers is denied, as by {}", deny->location)
                                      : "no request meets all of its conditions"));
    }
    if (rule.body) check_body_rule(placed);
    if (placed.endpoint->host.scheme() == Scheme::redis) check_scripts(rule);
    if (!placed.endpoint->provider.empty()) check_providers(placed);
  }

  void check_query(const PlacedRule& placed) {
    const Rule& rule = *placed.rule;
    const MethodSet with_bodies = narrow_method("POST") | narrow_method("PUT") | narrow_method("PATCH");
    if ((rule.methods & with_bodies) == 0 || rule.bars_upgrades() || !rule.aws.empty()) return;
    for (const QueryPattern::Condition& condition : rule.query.conditions()) {
      const QueryPattern::Variant& written = condition.front();
      if (written.glob == Glob{"", ""} || written.glob == Glob{""}) continue;  // which asks for no value
      return warn(rule.location,
                  fmt::format("a body can override `{0}`: many servers take a parameter from the body before "
                              "the query. If this one does, judge it there, with `body: {{{0}: ...}}`",
                              written.key));
    }
  }

  void check_aws(const PlacedRule& placed) {
    const Rule& rule = *placed.rule;
    for (const AwsCondition::Pattern& pattern : rule.aws.patterns) {
      const AwsProtocols protocols = aws_protocols_of(pattern.service);
      if (protocols.json || protocols.query || protocols.cbor || !aws_routes_of(pattern.service).empty())
        continue;
      warn(rule.location,
           fmt::format("keyweir cannot tell {}'s operations apart, so `aws` grants none of them and denies "
                       "all; name methods and paths instead",
                       pattern.service));
    }
    if (rule.effect != Effect::allow || !rule.aws.empty() || (rule.methods & narrow_method("POST")) == 0 ||
        !rule.path.matches_narrowly("/"))
      return;
    for (const Origin& origin : comparison_.origins(*placed.endpoint, *placed.endpoint)) {
      const std::string_view service = aws_service_at(origin.host);
      const AwsProtocols protocols = aws_protocols_of(service);
      if (!is_aws_host(origin.host) || !(protocols.json || protocols.query)) continue;
      return warn(
          rule.location,
          fmt::format(
              "`POST /` on an AWS host allows every operation of {}; name those that are needed, as in "
              "{{aws: {}:Get*}}",
              service.empty() ? "its service" : service, service.empty() ? "SERVICE" : service));
    }
  }

  void check_scripts(const Rule& rule) {
    for (const ActionPattern& pattern : rule.body.value().patterns) {
      for (const NamePattern& name : pattern.names) {
        if (!is_redis_script({pattern.kind, name.text()})) continue;
        return warn(rule.location, fmt::format("{} grants every command: no rule sees what a script runs, so "
                                               "only the Redis user's own ACL can stop it",
                                               name.text()));
      }
    }
  }

  void check_body_rule(const PlacedRule& placed) {
    const Rule& rule = *placed.rule;
    const std::string& provider = placed.endpoint->provider;
    const auto reads_everything = [](const ActionPattern& pattern) {
      return pattern.kind == Action::Kind::query;
    };
    if (rule.body->kind == BodyKind::graphql && !rule.body->arguments.empty()) {
      warn(rule.location,
           "`arguments` bind root fields only, and nested fields reach further: a GraphQL query can read all "
           "that "
           "the token can. Narrow the token itself, on GitHub with `mint: {github_app: ...}`");
    } else if (!provider.empty() &&
               std::any_of(rule.body->patterns.begin(), rule.body->patterns.end(), reads_everything)) {
      warn(rule.location,
           fmt::format("a GraphQL query can read all that the token of {} can, whatever the other rules say; "
                       "narrow the token itself, on GitHub with `mint: {{github_app: ...}}`",
                       provider));
    }
    // These still count, hold or release something when another rule grants it.
    if (rule.effect == Effect::ask || rule.is_counted() || !rule.hosted.empty() || rule.approved) return;
    RequestGoal goal{&rule};
    if ((rule.methods & narrow_method("POST")) != 0) goal.methods = narrow_method("POST");
    if (!find(goal, *placed.endpoint, *placed.endpoint)) return;
    const Rule* wider = nullptr;
    goal.rivals = [&](const PlacedRule& rival) {
      const bool gives_as_much =
          !rival.rule->body && (provider.empty() || rival.endpoint->provider == provider);
      if (gives_as_much && (wider == nullptr || rival.rule->query.empty())) wider = rival.rule;
      return gives_as_much;
    };
    if (!find(goal, *placed.endpoint, *placed.endpoint) && wider != nullptr) {
      warn(rule.location, fmt::format("{} is pointless: {} at {} grants the same requests with any body",
                                      rule.to_string(), wider->to_string(), wider->location));
    }
  }

  // Each pair of endpoints is named once.
  void check_providers(const PlacedRule& placed) {
    for (const PlacedRule& other : comparison_.grants) {
      if (other.endpoint->provider.empty()) break;
      comparison_.search.steps().spend(1);
      if (other.endpoint >= placed.endpoint || other.endpoint->provider == placed.endpoint->provider)
        continue;
      if ((placed.rule->methods & other.rule->methods) == 0 ||
          !paths_may_overlap(*placed.rule, *other.rule, false))
        continue;
      if (ambiguous_.contains({placed.endpoint, other.endpoint})) continue;
      const auto witness = find({placed.rule, other.rule}, *placed.endpoint, *other.endpoint);
      if (!witness) continue;
      ambiguous_.emplace(placed.endpoint, other.endpoint);
      warn(placed.rule->location, fmt::format("two providers on one request: {} {} gets {} here and {} at "
                                              "{}, so it is refused unless it carries the placeholder of one",
                                              witness->method, witness->url(), placed.endpoint->provider,
                                              other.endpoint->provider, other.rule->location));
    }
  }

  Comparison comparison_;
  std::set<std::pair<const Endpoint*, const Endpoint*>> ambiguous_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::vector<std::string> warnings_about(const Policy& policy, WallClock::time_point now) {
  return PolicyLinter(policy, now).run();
}

}  // namespace keyweir
