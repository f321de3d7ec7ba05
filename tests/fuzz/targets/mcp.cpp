// The body of an MCP request.

#include "policy/asking.hpp"
#include "policy/body/json_bodies.hpp"
#include "policy/body_reading.hpp"
#include "providers/json.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

using body_reading::actions_in;
using body_reading::Texts;

std::vector<Json> members_in_any_case(const Json& object, std::string_view key) {
  std::vector<Json> members;
  for (const auto& [name, value] : object.entries()) {
    if (iequals(trim(name.substr(0, name.find('\0'))), key)) members.push_back(value);
  }
  return members;
}

// As a server that ignores letter case and white space would read them.
void add_lenient_calls(const Json& message, Texts& calls) {
  for (const Json& method : members_in_any_case(message, "method")) {
    if (!iequals(trim(method.text().value_or("")), "tools/call")) continue;
    for (const Json& params : members_in_any_case(message, "params")) {
      for (const Json& name : members_in_any_case(params, "name"))
        calls.insert(fmt::format("mcp {}", name.text().value_or("")));
    }
  }
}

void check_mcp_decision(const std::string& body, const Texts& calls) {
  static const Policy policy = asking::policy_of(R"(
- host: api.test
  allow: [{request: POST /, mcp: {tools: ["s*"]}}]
  deny: [{request: POST /, mcp: {tools: ["*drop*"]}}])");
  const asking::Question question{
      .method = "POST", .url = "/", .headers{{"Content-Type", "application/json"}}, .body = body};
  if (asking::verdict_of(asking::decide(policy, question)) != "allow") return;
  for (const std::string& call : calls)
    require(call.starts_with("mcp s") && !contains(to_lower(call), "drop"), "only allowed tools are called");
}

std::string_view check_mcp(const std::string& body) {
  const Texts actions = actions_in(BodyKind::mcp, {body});
  if (actions == body_reading::unreadable) return "unreadable";
  const Json value = Json::parse(body).value();
  Texts calls;
  for (const Json& message : value.is_list() ? value.items() : std::vector{value})
    add_lenient_calls(message, calls);
  Texts judged = actions;
  std::erase_if(judged, [](const std::string& action) { return action.starts_with("mcp method "); });
  require(calls == judged, "a lenient server calls the tools that were judged");
  for (const std::string& id : read_mcp_messages(body).content.ids) {
    require(Json::parse(id).has_value(), "a refusal can quote each id");
  }
  check_mcp_decision(body, calls);
  return actions.empty() ? "free" : "read";
}

const Registration mcp_target("mcp", check_mcp);

}  // namespace
}  // namespace fuzz
