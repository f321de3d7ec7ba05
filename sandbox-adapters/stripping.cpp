#include "sandbox-adapters/stripping.hpp"

#include "base/text.hpp"
#include "sandbox-adapters/credentials.hpp"

namespace keyweir {
namespace {

// The text from the first of `characters` on; empty if there is none.
std::string_view from_first_of(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_of(characters), text.size()));
}

std::size_t indentation(std::string_view text) {
  return std::min(text.find_first_not_of(" \t"), text.size());
}

// With the lines that a backslash joins to it, and without the last line feed.
std::string_view first_joined_line(std::string_view text) {
  std::size_t end = 0;
  for (; end < text.size() && text[end] != '\n'; ++end) {
    if (text[end] == '\\') end += text.substr(end + 1).starts_with("\r\n") ? 2 : 1;
  }
  return text.substr(0, end);
}

// Of a line that begins with `[section]` or `[section "name"]`, which a setting may follow.
std::size_t section_size(std::string_view line) {
  if (!trim(line).starts_with('[')) return 0;
  const std::size_t end = line.find(']', line.find('"') < line.find(']') ? line.find("\"]") : 0);
  return end == std::string_view::npos ? line.size() : end + 1;
}

// Of `=` or `: `.
std::size_t next_sign(std::string_view text) {
  std::size_t at = text.find_first_of("=:");
  while (at < text.size() && text[at] == ':' && !text.substr(at).starts_with(": "))
    at = text.find_first_of("=:", at + 1);
  return at;
}

// The value, if the key says that it is a token. Yarn and Gradle need only a blank or a colon between them.
std::optional<std::string_view> token_value(std::string_view setting) {
  const std::size_t sign = std::min(next_sign(setting), setting.find(" \""));
  if (sign != std::string_view::npos && names_token(setting.substr(0, sign)))
    return trim(setting.substr(sign + 1));
  const std::string_view start = trim(setting.substr(0, sign));
  const bool is_url_or_scope = start.find_first_of("/@") < start.find(':') || contains(start, "://");
  const std::string_view value = from_first_of(start, is_url_or_scope ? " \t" : " \t:");
  if (value.empty() || !names_token(start.substr(0, start.size() - value.size()))) return std::nullopt;
  return trim(setting.substr(value.data() + 1 - setting.data()));
}

// As a package such as `js-tokens` has.
bool is_version_range(std::string_view value) {
  const std::size_t sign = value.find_first_of("*^~<>");
  return sign != std::string_view::npos && sign == value.find_first_not_of("\"'") &&
         value.find_first_not_of("0123456789.*^~<>=|x \"'") == std::string_view::npos;
}

// Whether the value of a key that names a token can be one.
bool may_be_token(std::string_view value) {
  const bool is_registry = value.starts_with('{') && (contains(value, "url =") || contains(value, "url="));
  return !contains(value, "${") && !is_registry && !is_version_range(value);
}

// What ends TOML's long string or list, if the value begins one and leaves it open.
std::string_view awaited_end(std::string_view value) {
  for (const std::string_view quotes : {R"(""")", "'''"}) {
    if (value.starts_with(quotes) && !contains(value.substr(quotes.size()), quotes)) return quotes;
  }
  return value == "[" || (value.starts_with('[') && value.ends_with(',')) ? "]" : "";
}

bool is_open_quote(std::string_view value) {
  return (value.starts_with('"') || value.starts_with('\'')) && value.rfind(value.front()) == 0;
}

bool is_table_line(std::string_view line) {
  return contains(line, ": ") || contains(line, " = ") || trim(line).ends_with(':');
}

// How much of `rest`, which begins at the setting's line feed, still belongs to its value: TOML's long
// string or list, or YAML's text on the lines below. Nothing if those lines are a table, whose name is no
// token's.
std::optional<std::size_t> size_below(std::string_view setting, std::string_view value,
                                      std::string_view rest) {
  if (const std::string_view end = awaited_end(value); !end.empty())
    return rest.size() - from_first_of(rest.substr(std::min(rest.find(end), rest.size())), "\n").size();
  bool may_be_table = value.empty() || value.starts_with('#');
  if (!may_be_table && !value.starts_with('>') && !value.starts_with('|') && !is_open_quote(value)) return 0;
  const bool skips_comments = !trim(setting).starts_with('#');
  std::size_t size = 0;
  for (std::size_t end = 0; end < rest.size();) {
    const std::string_view line = first_joined_line(rest.substr(end + 1));
    end += 1 + line.size();
    const bool is_comment = may_be_table && skips_comments && trim(line).starts_with('#');
    const bool is_below = indentation(line) > indentation(setting);
    if (trim(line).empty() || (is_comment && !is_below)) continue;
    if (!is_below) break;
    may_be_table = may_be_table && (is_comment || is_table_line(line));
    if (may_be_table && !is_comment) return std::nullopt;
    size = end;
  }
  return size;
}

struct InnerValue {
  std::size_t start;
  std::size_t end;
};

// In a quoted command of git's, a quote is written `\"`. One that is never closed may close another.
InnerValue inner_value(std::string_view text, std::size_t start) {
  for (const std::string_view quote : {"\"", "'", "\\\""}) {
    if (!text.substr(start).starts_with(quote)) continue;
    start += quote.size();
    for (std::size_t at = start; at < text.size(); at += text[at] == '\\' && quote != "'" ? 2 : 1) {
      if (text.substr(at).starts_with(quote) || text[at] == quote.back()) return {start, at};
    }
    break;
  }
  return {start, std::min(text.find_first_of(" \t\r\n,;&}\\\"'", start), text.size())};
}

// Such as those in a table or a command. The rest stays, as it may name a private registry.
std::string without_inner_tokens(std::string_view setting) {
  std::string clean;
  for (std::size_t sign = 0; (sign = next_sign(setting)) != std::string_view::npos;) {
    const std::string_view before = trim(setting.substr(0, sign));
    const std::size_t after = sign + 1 + indentation(setting.substr(sign + 1));
    const std::string_view text =
        setting.substr(std::min(setting.find_first_not_of("\\\"'", after), setting.size()));
    const bool is_comment_or_table = after > sign + 1 && setting.substr(after, 1).find_first_of("#{") == 0;
    const bool is_named = names_token(before.substr(before.find_last_of(" \t\n,{") + 1));
    const bool is_token = is_named ? !is_comment_or_table && !text.starts_with('$') : starts_with_token(text);
    InnerValue value = is_token ? inner_value(setting, after) : InnerValue{after, after};
    if (is_version_range(setting.substr(value.start, value.end - value.start))) value.start = value.end;
    clean += setting.substr(0, value.start);
    setting.remove_prefix(value.end);
  }
  return clean += setting;
}

// Wherever a word begins, as in a header, a comment or the default of `${NAME:-default}`.
std::string without_known_tokens(std::string_view setting) {
  std::string clean;
  while (!setting.empty()) {
    const bool begins_word =
        clean.empty() || contains(" \t\"'=:,", {&clean.back(), 1}) || clean.ends_with(":-");
    if (begins_word && starts_with_token(setting)) {
      setting.remove_prefix(inner_value(setting, 0).end);
    } else {
      clean += setting.front();
      setting.remove_prefix(1);
    }
  }
  return clean;
}

}  // namespace

std::string without_credentials(std::string_view text) {
  std::string clean;
  for (;; text.remove_prefix(1), clean += '\n') {
    const std::string_view line = first_joined_line(text);
    const std::string_view setting = line.substr(section_size(line));
    clean += without_logins(line.substr(0, line.size() - setting.size()));
    const auto value = token_value(setting);
    auto below =
        value && may_be_token(*value) ? size_below(setting, *value, text.substr(line.size())) : std::nullopt;
    if (!below && contains(setting, "PRIVATE KEY")) below = 0;
    const std::string_view whole = text.substr(0, line.size() + below.value_or(0));
    if (below) {
      clean.append(std::count(whole.begin(), whole.end(), '\n'), '\n');
    } else {
      clean += without_known_tokens(without_inner_tokens(without_logins(setting)));
    }
    text.remove_prefix(whole.size());
    if (text.empty()) return clean;
  }
}

}  // namespace keyweir
