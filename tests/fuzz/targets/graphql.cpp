// A GraphQL request: a URL's query if it starts with `?`, JSON if with `[` or `{"`, and else a bare document.

#include "policy/body_reading.hpp"
#include "providers/json.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

using body_reading::actions_in;
using body_reading::document_actions;
using body_reading::Texts;

bool is_name_byte(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

// The names and punctuation of a document that was accepted, by the specification's grammar.
std::vector<std::string_view> graphql_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (std::size_t size = 1; !text.empty(); text.remove_prefix(std::min(size, text.size())), size = 1) {
    if (text.starts_with('#')) {
      size = text.find_first_of("\r\n");
    } else if (text.starts_with('"')) {
      const bool is_block = text.starts_with(R"(""")");
      const std::string_view quote = is_block ? R"(""")" : "\"";
      const std::string_view escape = is_block ? R"(\""")" : "\\";
      for (size = quote.size(); !text.substr(size).starts_with(quote);)
        size += text.substr(size).starts_with(escape) ? quote.size() + 1 : 1;
      size += quote.size();
    } else if (!contains(" \t\r\n,", text.substr(0, 1))) {
      while (is_name_byte(text[0]) && size < text.size() && is_name_byte(text[size])) ++size;
      tokens.push_back(text.substr(0, size));
    }
  }
  return tokens;
}

// The fields that stand directly in an operation. It counts brackets, and knows no more of the grammar.
Texts direct_root_fields(std::string_view document) {
  const auto tokens = graphql_tokens(document);
  Texts fields;
  std::string_view kind;
  int braces = 0;
  int parentheses = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view token = tokens[i];
    if (kind.empty()) kind = token == "{" ? "query" : token;
    if (token == "(" || token == ")") parentheses += token == "(" ? 1 : -1;
    if (parentheses > 0) continue;
    if (token == "{") ++braces;
    if (token == "}" && --braces == 0) kind = {};
    if (braces != 1 || kind == "fragment" || !is_name_byte(token[0]) || tokens.at(i + 1) == ":") continue;
    const bool is_type = tokens[i - 1] == "on" && tokens[i - 2] == ".";
    if (!is_type && tokens[i - 1] != "@" && tokens[i - 1] != ".")
      fields.insert(fmt::format("graphql {} {}", kind, token));
  }
  return fields;
}

void require_fields_of(std::string_view document, const Texts& actions) {
  const Texts direct = direct_root_fields(document);
  require(std::includes(actions.begin(), actions.end(), direct.begin(), direct.end()),
          "each root field is judged");
}

Texts check_document(const std::string& document) {
  Texts actions = document_actions(document);
  const Texts longer = document_actions(document + "\nmutation Last { last }");
  require(longer == body_reading::unreadable || longer.contains("graphql mutation last"),
          "nothing hides what follows it");
  const auto agrees = [&](const Texts& carried) {
    return carried == actions || carried == body_reading::unreadable;
  };
  require(agrees(actions_in(BodyKind::graphql, {"", "/?query=" + percent_encode(document), "GET"})),
          "a document means the same in a URL");
  const std::string json(Json::of_entries({{"query", Json::of_text(document)}}).serialize().reveal());
  require(agrees(actions_in(BodyKind::graphql, {json})), "a document means the same in JSON");
  if (actions == body_reading::unreadable) return actions;
  require_fields_of(document, actions);
  require(contains(document, "...") || direct_root_fields(document) == actions,
          "only root fields are judged");
  return actions;
}

Texts check_graphql_json(const std::string& body) {
  Texts actions = actions_in(BodyKind::graphql, {body});
  if (actions == body_reading::unreadable) return actions;
  // With a query in the URL, `operationName` picks nothing.
  const Texts all = actions_in(BodyKind::graphql, {body, "/?a=1"});
  if (all == body_reading::unreadable) return actions;
  require(!actions.empty() && std::includes(all.begin(), all.end(), actions.begin(), actions.end()),
          "a name picks among the operations");
  const Json value = Json::parse(body).value();
  for (const Json& request : value.is_list() ? value.items() : std::vector{value})
    require_fields_of(request["query"].text().value(), request["operationName"].text() ? all : actions);
  return actions;
}

Texts check_graphql_url(const std::string& query) {
  if (!Target::parse("/" + query)) return body_reading::unreadable;
  Texts actions = actions_in(BodyKind::graphql, {"", "/" + query, "GET"});
  if (actions == body_reading::unreadable) return actions;
  std::string spaced = query.substr(1);
  std::replace(spaced.begin(), spaced.end(), '+', ' ');
  for (const QueryParameter& parameter : split_query(spaced, "&;")) {
    if (iequals(percent_decode(parameter.key), "query"))
      require_fields_of(percent_decode(parameter.value), actions);
  }
  return actions;
}

std::string_view check_graphql(const std::string& input) {
  const bool is_json = input.starts_with('[') || input.starts_with("{\"");
  const auto check = is_json                  ? check_graphql_json
                     : input.starts_with('?') ? check_graphql_url
                                              : check_document;
  return check(input) == body_reading::unreadable ? "unreadable" : "read";
}

const Registration graphql_target("graphql", check_graphql);

}  // namespace
}  // namespace fuzz
