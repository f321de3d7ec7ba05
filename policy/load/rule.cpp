#include "policy/load/rule.hpp"

#include <fmt/core.h>

#include <array>

#include "base/time/timestamp.hpp"
#include "base/yaml/yaml_flow.hpp"
#include "base/yaml/yaml_lists.hpp"
#include "policy/decide/s3.hpp"
#include "policy/load/git_rule.hpp"
#include "policy/load/session_rule.hpp"

namespace keyweir {
namespace {

bool covers_kind(const Rule& rule, const Reading& reading) {
  return reading.request().websocket ? rule.covers_upgrades : rule.covers_plain_requests;
}

RateLimit load_limit(const YamlNode& node) {
  constexpr std::uint64_t most = 1'000'000'000;
  const auto parts = split(node.text(), "/");
  const auto count = parse_number(trim(parts.front()));
  for (const int seconds : {1, 60, 3600, 86400}) {
    if (parts.size() != 2 || !count || *count == 0 || *count > most) break;
    const RateLimit limit{*count, std::chrono::seconds(seconds)};
    if (limit.to_string().ends_with("/" + to_lower(trim(parts.back())))) return limit;
  }
  node.fail(fmt::format("expected N/second, N/minute, N/hour or N/day, with N from 1 to {}", most));
}

HostedTools load_hosted(const YamlNode& node) {
  HostedTools tools;
  for (const YamlNode& item : one_or_many(node)) {
    const auto* found = std::find_if(hosted_tool_kinds.begin(), hosted_tool_kinds.end(),
                                     [&](HostedTool tool) { return iequals(name_of(tool), item.text()); });
    if (found == hosted_tool_kinds.end())
      item.fail("unknown hosted tool; " + spelling_advice(item.text(), hosted_tool_names));
    tools.add(*found);
  }
  return tools;
}

RateLimit load_budget(const YamlNode& node) {
  constexpr std::uint64_t most = 1'000'000'000'000;
  constexpr std::array<Unit, 1> tokens{{{"tokens", 1}}};
  const auto parts = split(node.text(), "/");
  const auto count = parse_quantity(trim(parts.front()), tokens);
  const bool is_hourly = iequals(trim(parts.back()), "hour");
  if (parts.size() != 2 || !count || *count == 0 || *count > most ||
      !(is_hourly || iequals(trim(parts.back()), "day"))) {
    node.fail(
        fmt::format("expected N tokens/hour or N tokens/day, with N in plain digits, from 1 to {}", most));
  }
  return {*count, std::chrono::hours(is_hourly ? 1 : 24), RateLimit::Of::tokens};
}

void load_model_keys(const YamlNode& item, Rule& rule) {
  for (const std::string_view key : {"hosted", "budget"}) {
    const auto value = item.find(key);
    if (value && rule.effect == Effect::deny)
      value->fail(fmt::format("a `deny` lets nothing through, so it has no `{}`", key));
    if (value && !item.find("request")) value->fail(fmt::format("`{}` belongs in a `request` rule", key));
  }
  if (const auto hosted = item.find("hosted")) rule.hosted = load_hosted(*hosted);
  if (const auto budget = item.find("budget")) rule.budget = load_budget(*budget);
}

std::optional<WallClock::time_point> load_expiry(const YamlNode& node) {
  std::string text(trim(node.text()));
  std::replace(text.begin(), text.end(), ' ', 'T');  // as YAML libraries write a time
  // Such as 9999-12-31, which is how people write "never", and which the clock does not reach.
  const bool is_never = parse_number(text.substr(0, 4)).value_or(0) > 2200;
  if (is_never) text.replace(0, 4, "2000");
  auto time = parse_timestamp(text);
  if (!time) time = parse_timestamp(text + "T00:00:00Z");
  if (!time) node.fail("expected a time with its zone, such as 2031-01-31T18:00:00Z, or a date");
  return is_never ? std::nullopt : time;
}

void load_websocket(const YamlNode& node, Rule& rule) {
  rule.covers_upgrades = node.boolean();
  if (rule.covers_upgrades && (rule.bars_upgrades() || !rule.aws.empty()))
    node.fail("only `body` judges a WebSocket's frames, so this rule cannot cover one");
  if (rule.covers_upgrades && (rule.methods & narrow_method("GET")) == 0) {
    node.fail("a WebSocket starts with GET, which this rule does not cover");
  }
  if (rule.effect == Effect::deny && rule.covers_upgrades) rule.covers_plain_requests = false;
  rule.text += fmt::format(", websocket: {}", rule.covers_upgrades);
}

Rule load_request_rule(const YamlNode& node, Effect effect) {
  for (const std::string_view key : {"repo", "refs", "delete", "options"}) {
    if (const auto value = node.find(key)) value->fail(fmt::format("`{}` belongs in a `git` rule", key));
  }
  const auto aws = node.find("aws");
  const bool has_request = !aws || node.find("request");
  Rule rule = has_request ? Rule::parse(node.at("request").text(), effect, node.at("request"))
                          : Rule::parse("ANY /**", effect, node);
  if (aws) {
    rule.aws = AwsCondition::load(*aws);
    rule.covers_upgrades = effect == Effect::deny;
    rule.text = (has_request ? rule.text + ", aws: " : "aws: ") + rule.aws.text;
  }
  if (const auto headers = node.find("headers")) {
    rule.headers = Conditions::load_headers(*headers);
    rule.text += ", headers: " + rule.headers.to_string();
  }
  const auto graphql = node.find("graphql");
  const auto mcp = node.find("mcp");
  if (graphql && mcp) mcp->fail("a rule reads a body as `graphql` or as `mcp`, not as both");
  if (const auto body = node.find("body")) {
    if (graphql || mcp)
      body->fail("a rule has only one of `body`, `graphql` and `mcp`; those two take `arguments`");
    rule.body = BodyCondition::load_fields(*body);
    rule.text += ", " + rule.body->to_string();
  } else if (graphql || mcp) {
    rule.body = graphql ? BodyCondition::load_graphql(*graphql) : BodyCondition::load_mcp(*mcp);
    if (effect == Effect::deny && rule.body->patterns.empty()) node.fail("this `deny` names nothing to deny");
    rule.covers_upgrades = false;
    rule.text += ", " + rule.body->to_string();
  }
  if (const auto websocket = node.find("websocket")) load_websocket(*websocket, rule);
  return rule;
}

// A request with a `.` segment is judged with and without it, so a rule with one is about both.
std::vector<Rule> in_both_readings(Rule rule) {
  std::vector<Rule> rules{std::move(rule)};
  const std::string dropped = without_dot_segments(rules.front().path_text);
  if (dropped == rules.front().path_text) return rules;
  rules.insert(rules.begin(), Rule(rules.front()));
  rules.front().path = or_throw(PathPattern::parse(dropped));
  rules.front().path_text = dropped;
  rules.back().continues_item = true;
  return rules;
}

}  // namespace

Rule Rule::parse(std::string_view text, Effect effect, const YamlNode& place) {
  text = trim(text);
  if (text.size() > max_rule_bytes) place.fail(fmt::format("a rule has at most {} bytes", max_rule_bytes));
  if (std::any_of(text.begin(), text.end(), [](char c) { return is_control(c) && c != '\t'; })) {
    place.fail("a rule is one line; give each rule its own `- `");
  }
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) {
    place.fail("a rule is a method and a path that starts with /, as in `GET /repos/**`");
  }
  const std::string_view methods = text.substr(0, slash);
  if (methods.ends_with(':'))
    place.fail("a rule has a path, not a URL; the host goes in the endpoint's `host`");
  const std::string_view target = text.substr(slash);
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
  Rule rule{effect, place.require(parse_methods(methods)), place.require(PathPattern::parse(trim(path))),
            place.require(QueryPattern::parse(query))};
  rule.path_text = trim(path);
  rule.query_text = query;
  // A grant to read must not open a two-way channel.
  rule.covers_upgrades = effect == Effect::deny || (rule.methods & any_method()) == any_method();
  rule.text = "request: " + flow_scalar(fmt::format("{} {}", to_upper(trim(methods)), target));
  rule.location = place.location();
  return rule;
}

std::vector<Rule> Rule::load(const YamlNode& node, Effect effect) {
  if (!node.is_map()) return in_both_readings(parse(node.text(), effect, node));
  node.allow_keys({"request", "reason", "websocket", "graphql", "mcp",     "git",      "repo",
                   "refs",    "delete", "options",   "limit",   "expires", "approved", "hosted",
                   "budget",  "ssh",    "postgres",  "redis",   "headers", "body",     "aws"});
  const auto reason = node.find("reason");
  const auto limit = node.find("limit");
  const auto expires = node.find("expires");
  const auto approved = node.find("approved");
  if (limit && effect == Effect::deny) limit->fail("a `deny` lets nothing through, so it has no `limit`");
  if (expires && effect != Effect::allow) expires->fail("only an `allow` can expire");
  if (approved && effect != Effect::allow) approved->fail("only an `allow` can be approved");

  const bool is_git = node.find("git").has_value();
  const auto session = session_scheme_of(node);
  std::vector<Rule> rules = session  ? std::vector{load_session_rule(node, *session, effect)}
                            : is_git ? load_git_rules(node, effect)
                                     : in_both_readings(load_request_rule(node, effect));
  for (Rule& rule : rules) {
    rule.location = node.location();
    if (reason) rule.reason = trim(reason->text());
    if (limit && (!is_git || is_counted_git_rule(rule))) rule.limit = load_limit(*limit);
    load_model_keys(node, rule);
    if (expires) rule.expires = load_expiry(*expires);
    if (approved) rule.approved = approved->boolean();
  }
  return rules;
}

MethodSet Rule::grants(Reading& reading) const {
  const MethodSet shared = grants_but_for_headers(reading);
  return shared == 0 || headers.empty() || headers.hold(reading.headers(headers), reading.step_limit())
             ? shared
             : 0;
}

MethodSet Rule::grants_but_for_headers(Reading& reading) const {
  const MethodSet shared = methods & reading.narrow_methods();
  if (shared == 0 || !covers_kind(*this, reading)) return 0;
  reading.step_limit().spend(reading.path().size());
  if (!path.matches_narrowly(reading.path())) return 0;
  if (!aws.empty() && !aws.covers(reading.aws())) return 0;
  if (reading.request().is_s3 && unnamed_s3_operation(*this, reading)) return 0;
  return query.empty() || query.matches_narrowly(reading.query(), reading.step_limit()) ? shared : 0;
}

bool Rule::matches_broadly(Reading& reading) const {
  return ((methods & reading.broad_methods()) != 0 || (judges_messages() && reading.request().websocket)) &&
         (effect != Effect::deny || covers_kind(*this, reading)) &&
         (query.empty() || query.matches_broadly(reading.query(), reading.step_limit())) &&
         (aws.empty() || aws.concerns(reading.aws())) &&
         (headers.empty() || headers.may_hold(reading.headers(headers), reading.step_limit()));
}

void Rule::set_wording() { wording = std::make_shared<const RuleWording>(RuleWording{to_string(), reason}); }

std::string Rule::to_string() const {
  std::string keys = text;
  if (!hosted.empty()) keys += ", hosted: " + hosted.to_string();
  if (budget) keys += ", budget: " + budget->to_string();
  if (limit) keys += ", limit: " + limit->to_string();
  if (expires) keys += ", expires: " + flow_scalar(format_time(*expires));
  if (approved) keys += ", approved: true";
  return "{" + keys + "}";
}

}  // namespace keyweir
