// The answer of a route on which an origin issues tokens.

#include "providers/brokered.hpp"
#include "providers/capture/body_fields.hpp"
#include "providers/json.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

const std::vector<std::string> token_fields{"access_token", "refresh_token", "grant.value"};

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
void add_tokens(const Json& value, std::string_view parent, std::vector<std::string>& tokens) {
  for (const Json& item : value.items()) add_tokens(item, parent, tokens);
  for (const auto& [key, member] : value.entries()) {
    const bool is_token_key = iequals(key, "access_token") || iequals(key, "refresh_token") ||
                              (iequals(parent, "grant") && iequals(key, "value"));
    if (is_token_key && !member.text().value_or("").empty()) tokens.emplace_back(*member.text());
    add_tokens(member, key, tokens);
  }
}

// As a client finds them, with a JSON library or a form's decoder.
std::vector<std::string> tokens_in(std::string body) {
  std::vector<std::string> tokens;
  if (const auto value = Json::parse(body)) {
    add_tokens(*value, "", tokens);
    return tokens;
  }
  if (trim(body).starts_with('<')) return tokens;  // XML, in which a `&` parts no fields
  std::replace(body.begin(), body.end(), '+', ' ');
  for (const QueryParameter& parameter : split_query(trim(body))) {
    const std::string key = percent_decode(parameter.key);
    if (!parameter.value.empty() && (iequals(key, "access_token") || iequals(key, "refresh_token")))
      tokens.push_back(percent_decode(parameter.value));
  }
  return tokens;
}

void check_editing(const std::string& body) {
  const BodyFormat format =
      Json::parse(body).value_or(Json()).is_object() ? BodyFormat::json : BodyFormat::form;
  const auto found = find_body_fields(body, format, token_fields);
  if (!found) return;
  constexpr std::string_view awkward = "a\"&b=\\ +%41}";
  BodyEditor editor(body, format);
  std::size_t replaced = 0;
  for (const BodyField& field : *found) {
    if (field.text.empty()) continue;
    editor.replace(field, awkward);
    ++replaced;
  }
  const std::string edited = std::move(editor).finish();
  require(format == BodyFormat::form || Json::parse(edited), "edited JSON is JSON");
  const auto again = or_throw(find_body_fields(edited, format, token_fields));
  const auto is_new = [&](const BodyField& field) { return field.text.reveal() == awkward; };
  require(again.size() == found->size() &&
              std::count_if(again.begin(), again.end(), is_new) == std::ptrdiff_t(replaced),
          "an edit changes its own fields, and they read back");
}

std::string_view check_capture(const std::string& body) {
  check_editing(body);
  static const std::string providers =
      "a: {secret: 'file:a', hosts: [api.test],"
      " capture: [{request: POST /token, fields: [access_token, refresh_token, grant.value]}]}";
  static testing::Brokered box(providers);
  const testing::Received received = box.send("", "POST https://api.test/token").answer(body);
  const std::vector<std::string> issued = tokens_in(body);
  // A broker remembers the tokens that it has seen.
  if (!issued.empty() || received.body != body) box.load(providers, "default", false);
  if (received.refusal) return "withheld";
  const std::vector<std::string> given = tokens_in(received.body);
  for (const std::string& token : given) {
    require(std::count(issued.begin(), issued.end(), token) == 0,
            "the box is given no token that was issued");
  }
  return received.body == body ? "unchanged" : "sealed";
}

const Registration capture_target("capture", check_capture);

}  // namespace
}  // namespace fuzz
