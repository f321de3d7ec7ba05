// A request, `METHOD HOST/PATH?QUERY [OVERRIDE]`, and then lines of `HOST allow|deny METHOD /PATH?QUERY`. The
// engine and the naive model both decide.

#include "policy/model_engine.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

constexpr std::size_t most_rule_lines = 6;

// The model lists every reading, which takes exponential time, and has marks of its own below the space.
bool suits_model(std::string_view target) {
  const std::string once = percent_decode(target);
  const std::string twice = percent_decode(once);
  const auto count = [&](char c) { return std::count(twice.begin(), twice.end(), c); };
  const auto escaped_slashes = count('/') - std::count(target.begin(), target.end(), '/');
  return target.size() < 80 && count('/') + count(';') + escaped_slashes <= 9 && count('*') <= 5 &&
         std::count(target.begin(), target.end(), '?') <= 1 &&
         twice.find_first_of("\x1e\x1f") == std::string::npos;
}

bool is_plain_name(std::string_view host) {
  return !host.ends_with('.') &&
         host.find_first_not_of("abcdefghijklmnopqrstuvwxyz.*") == std::string_view::npos;
}

// Only in the spellings that the model knows: one method in upper case, and each query key with its value.
std::optional<model::Endpoint> endpoint_of(std::string_view line) {
  if (!is_printable_text(line) || contains(line, "'")) return std::nullopt;
  const std::string host(take_until(line, ' '));
  const bool denies = take_until(line, ' ') == "deny";
  const std::string method = to_upper(take_until(line, ' '));
  if (!is_plain_name(host) || !is_token(method) || contains(method, "|") || !line.starts_with('/') ||
      contains(line, " ") || !suits_model(line)) {
    return std::nullopt;
  }
  const std::string path(take_until(line, '?'));
  for (const QueryParameter& parameter : split_query(line)) {
    if (parameter.key == parameter.text) return std::nullopt;
  }
  return model::Endpoint{host, "", "", {{denies, {method}, path, std::string(line), false}}};
}

std::optional<asking::Question> question_of(std::string_view line) {
  asking::Question question{std::string(take_until(line, ' '))};
  std::string_view place = take_until(line, ' ');
  question.url = "https://" + std::string(place);
  if (!line.empty()) question.headers.emplace_back("X-HTTP-Method-Override", line);
  const std::string_view host = take_until(place, '/');
  const bool is_fit = is_token(question.method) && is_plain_name(host) && Host::parse(host) &&
                      question.url.find('/', 8) != std::string::npos && suits_model(place) &&
                      Target::parse("/" + std::string(place)) && is_printable_text(line);
  return is_fit ? std::optional(question) : std::nullopt;
}

// A rule with a `.` segment also covers the path without it.
void add_rules_without_dots(std::vector<model::Endpoint>& endpoints) {
  for (model::Endpoint& endpoint : endpoints) {
    model::Rule rule = endpoint.rules.front();
    rule.path = without_dot_segments(rule.path);
    endpoint.rules.push_back(std::move(rule));
  }
}

// A request that is allowed as it stands must also be allowed without its `.` segments.
asking::Question deciding_reading(const std::vector<model::Endpoint>& endpoints,
                                  const asking::Question& question) {
  if (model::decide(endpoints, question).verdict != "allow") return question;
  asking::Question dropped = question;
  const std::size_t start = question.url.find('/', 8);
  const std::size_t size = std::min(question.url.find('?'), question.url.size()) - start;
  dropped.url.replace(start, size, without_dot_segments(question.url.substr(start, size)));
  return model::decide(endpoints, dropped).verdict == "allow" ? question : dropped;
}

void check_hint(const asking::Question& question, const std::string& hint) {
  const std::string host = or_throw(Url::parse(question.url)).origin.authority();
  const Policy widened = asking::policy_of(fmt::format("- {{host: '{}', allow: [{}]}}", host, hint));
  require_same(asking::verdict_of(asking::decide(widened, question)), "allow", "a hint allows its request");
}

std::string_view check_paths(const std::string& input) {
  std::string_view lines = input;
  const auto question = question_of(take_until(lines, '\n'));
  if (!question) return "skipped";
  std::vector<model::Endpoint> endpoints;
  while (!lines.empty() && endpoints.size() < most_rule_lines) {
    if (auto endpoint = endpoint_of(take_until(lines, '\n'))) endpoints.push_back(*std::move(endpoint));
  }
  std::optional<Policy> policy;
  try {
    policy = asking::policy_of(model::as_yaml(endpoints));
  } catch (const UserError&) {
    return "bad_rule";
  }
  add_rules_without_dots(endpoints);
  const asking::Question reading = deciding_reading(endpoints, *question);
  const Decision decision = asking::decide(*policy, *question);
  require_same(shown(model::answer_of(decision)), shown(model::decide(endpoints, reading)),
               "the engine agrees with the model");
  const auto* refusal = std::get_if<Refusal>(&decision);
  if (refusal == nullptr) return "allow";
  // An MCP server's hint takes only a body that can be read, and these requests have none.
  if (!refusal->hint.empty() && !contains(refusal->hint, "mcp: {")) check_hint(reading, refusal->hint);
  return name_of(refusal->code);
}

const Registration paths_target("paths", check_paths);

}  // namespace
}  // namespace fuzz
