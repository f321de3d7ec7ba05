#include "providers/attach/form_cleaner.hpp"

#include "base/http/form.hpp"
#include "providers/scrub/escapes.hpp"

namespace keyweir {
namespace {

constexpr std::size_t longest_form_name = 16384;  // of a key, or of a part's headers

Refusal unreadable_form(std::string_view why) {
  return {RefusalCode::unreadable_body,
          "The origin would read a credential from this form, which cannot be read with certainty: " +
              std::string(why) + "."};
}

// Empty unless there is exactly one, which all parsers read alike.
std::string_view boundary_of(std::string_view type) {
  const std::string lower = to_lower(type);
  const std::size_t at = lower.find("boundary=");
  if (at == std::string::npos || at != lower.rfind("boundary=")) return {};
  std::string_view boundary = type.substr(at + std::string_view("boundary=").size());
  boundary = trim(boundary.substr(0, boundary.find(';')));
  if (boundary.size() > 1 && boundary.starts_with('"') && boundary.ends_with('"'))
    boundary = boundary.substr(1, boundary.size() - 2);
  return boundary.find_first_of("\"\\,") == std::string_view::npos ? boundary : "";
}

}  // namespace

Result<std::unique_ptr<FormCleaner>, Refusal> FormCleaner::make(std::span<const Account* const> accounts,
                                                                const RequestHead& head) {
  std::optional<Operation> operation;
  std::optional<CredentialPlaces> keys;
  for (const Account* account : accounts) {
    for (const Provider::FormSlot& slot : account->provider->form_slots) {
      if (head.body.is_empty() || !slot.scope.may_hold(operation ? *operation : operation.emplace(head, "")))
        continue;
      (keys ? *keys : keys.emplace()).add_query_key(slot.key);
    }
  }
  if (!keys) return std::unique_ptr<FormCleaner>();
  if (head.fields.count("Content-Type") > 1) return unreadable_form("it has two types");
  const std::string_view type = trim(head.fields.find("Content-Type").value_or(""));
  const bool is_multipart = istarts_with(type, "multipart/");
  // Servers take a POST with no telling type for a form.
  const bool is_vague = head.method == "POST" && (type.empty() || istarts_with(type, "text/plain"));
  const bool is_json =
      !is_multipart && !istarts_with(type, form_content_type) && !is_vague && icontains(type, "json");
  if (!is_multipart && !is_vague && !is_json && !istarts_with(type, form_content_type))
    return std::unique_ptr<FormCleaner>();
  if (head.fields.find("Content-Encoding")) return unreadable_form("it has a content coding");
  if (is_multipart && boundary_of(type).empty()) return unreadable_form("it needs one plain boundary");
  return std::make_unique<FormCleaner>(*std::move(keys), is_multipart ? boundary_of(type) : "", is_json);
}

FormCleaner::FormCleaner(CredentialPlaces keys, std::string_view boundary, bool is_json)
    : keys_(std::move(keys)),
      delimiter_(boundary.empty() ? "" : "--" + std::string(boundary)),
      json_(is_json ? std::optional(JsonPlace()) : std::nullopt),
      in_value_(!boundary.empty()) {}

Result<void, Refusal> FormCleaner::write(std::string_view bytes, bool last, std::string& out) {
  if (json_) return write_json(bytes, out);
  held_ += bytes;
  std::string_view rest = held_;
  while (!rest.empty() && (delimiter_.empty() ? take_pair(rest, last, out) : take_part(rest, last, out))) {
  }
  held_.erase(0, held_.size() - rest.size());
  if (held_.size() > longest_form_name)
    return unreadable_form("the headers of one of its parts are too long");
  return {};
}

// Only the outermost object's members are a form's fields. Each string in such a value becomes empty.
Result<void, Refusal> FormCleaner::write_json(std::string_view bytes, std::string& out) {
  JsonPlace& place = json_.value();
  for (const char c : bytes) {
    if (place.in_string) {
      out += take_json_text(c);
      continue;
    }
    if (c == '/' || c == '\0') return unreadable_form("its JSON has a comment, or is not in UTF-8");
    out += c;
    if (c == '"') {
      place.in_string = true;
      place.text_bytes = 0;
      held_.clear();
    } else if (c == '{' || c == '[') {
      ++place.depth;
    } else if ((c == '}' || c == ']') && place.depth > 0) {
      --place.depth;
    } else if (place.depth == 1 && (c == ',' || c == ':')) {
      std::string key = c == ':' ? scrub::unescape(held_, scrub::Escaping::json) : "";
      std::erase(key, '\\');  // as lenient parsers do
      is_dropping_ = c == ':' && keys_.has_query_key(key);
    }
  }
  return {};
}

char FormCleaner::take_json_text(char c) {
  constexpr std::size_t longest_key = 256;
  JsonPlace& place = json_.value();
  place.in_string = c != '"' || place.after_backslash;
  place.after_backslash = c == '\\' && !place.after_backslash;
  if (place.in_string && place.depth == 1 && held_.size() < longest_key) held_ += c;
  if (!is_dropping_) return c;
  return place.text_bytes++ == 0 ? '"' : ' ';
}

// A pair becomes a run of `&`, which is so many empty pairs.
bool FormCleaner::take_pair(std::string_view& rest, bool last, std::string& out) {
  std::size_t end = 0;
  if (in_value_) {
    end = rest.find_first_of(is_dropping_ ? "&" : "&;");
    in_value_ = end == std::string_view::npos;
    end = in_value_ ? rest.size() : end + 1;
  } else {
    end = rest.substr(0, longest_form_name).find_first_of("=&;");
    if (end == std::string_view::npos && !last && rest.size() < longest_form_name) return false;
    end = std::min({end, rest.size(), longest_form_name});
    const std::string_view key = rest.substr(0, end);
    is_dropping_ = keys_.has_query_key(key);
    in_value_ = true;
  }
  is_dropping_ ? out.append(end, '&') : out.append(rest.substr(0, end));
  rest.remove_prefix(end);
  return true;
}

// A part keeps its place, under another name and with stars for its content.
bool FormCleaner::take_part(std::string_view& rest, bool last, std::string& out) {
  if (!in_value_) {
    const std::size_t end = rest.find("\r\n\r\n");
    if (end == std::string_view::npos && !last) return false;
    std::string part_head(rest.substr(0, end));
    rest.remove_prefix(part_head.size());
    is_dropping_ = overwrite_names(part_head);
    out += part_head;
    return in_value_ = true;
  }
  const std::size_t found = rest.find(delimiter_);
  in_value_ = found == std::string_view::npos;
  const std::size_t undecided = last ? 0 : std::min(rest.size(), delimiter_.size() - 1);
  const std::string_view content = rest.substr(0, in_value_ ? rest.size() - undecided : found);
  if (is_dropping_) {
    for (const char c : content) out += c == '\r' || c == '\n' ? c : '*';
  } else {
    out += content;
  }
  rest.remove_prefix(content.size());
  return !in_value_;
}

bool FormCleaner::overwrite_names(std::string& part_head) const {
  const std::string lower = to_lower(part_head);
  bool found = false;
  for (std::size_t at = 0; (at = lower.find("name", at)) != std::string::npos;) {
    const bool is_own_word = at == 0 || !is_letter(lower[at - 1]);
    at = std::min(lower.find_first_not_of("* \t\r\n", at + 4), lower.size());
    if (!is_own_word || lower[at] != '=') continue;
    const std::size_t start = std::min(lower.find_first_not_of("\" \t\r\n", at + 1), lower.size());
    at = std::min(lower.find_first_of("\";\r\n", start), lower.size());
    std::string name = lower.substr(start, at - start);
    std::erase(name, '\\');
    if (name.ends_with('\'')) name.pop_back();
    if (!keys_.has_query_key(name.substr(name.rfind('\'') + 1))) continue;  // past a character set
    part_head.replace(start, at - start, at - start, '-');
    found = true;
  }
  return found;
}

}  // namespace keyweir
