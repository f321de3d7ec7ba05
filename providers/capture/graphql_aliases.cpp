#include "providers/capture/graphql_aliases.hpp"

#include <set>

#include "base/form.hpp"
#include "providers/capture/body_fields.hpp"
#include "providers/json.hpp"
#include "providers/scrub/escapes.hpp"
#include "providers/slot.hpp"

namespace keyweir {
namespace {

constexpr std::size_t most_aliases = 64;
constexpr std::size_t longest_alias = 40;

bool is_name_byte(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

// Needs no parser, so it holds for any server's: whatever a `:` before the field follows is taken for an
// alias, in a string or a comment too.
class AliasFinder {
 public:
  explicit AliasFinder(std::span<const std::string> fields) : fields_(fields) {}

  void read(std::string_view text) {
    std::string_view before_last;
    std::string_view last;
    // How many of those two stand after the latest comment, which hides what came before it.
    int certain = 2;
    bool in_comment = false;
    for (std::size_t at = 0; at < text.size();) {
      const char c = text[at];
      if (c == ' ' || c == ',' || !is_printable(c)) {
        if (c != ' ' && c != ',' && c != '\t' && in_comment) certain = 0;
        in_comment = in_comment && c != '\n';
        ++at;
        continue;
      }
      std::size_t end = at + 1;
      while (is_name_byte(c) && end < text.size() && is_name_byte(text[end])) ++end;
      const std::string_view token = text.substr(at, end - at);
      if (is_among(token, fields_)) note(before_last, last, certain);
      in_comment = in_comment || c == '#';
      before_last = std::exchange(last, token);
      certain = std::min(certain + 1, 2);
      at = end;
    }
  }

  // A form's `query`, or JSON within a form or a part.
  void read_encoded(std::string_view text) {
    const std::string decoded = decode_form_text(text);
    for (const std::string_view reading : {text, std::string_view(decoded)}) {
      read(reading);
      if (contains(reading, "\\")) read(scrub::unescape(reading, scrub::Escaping::json));
    }
  }

  Result<std::vector<std::string>> finish() const {
    if (!fault_.empty()) return Error{fault_};
    return std::vector(aliases_.begin(), aliases_.end());
  }

 private:
  void note(std::string_view before_last, std::string_view last, int certain) {
    if (certain == 0 || (last == ":" && certain == 1)) {
      fault_ = "a comment stands right before a field that holds a credential; remove the comment";
    } else if (last != ":") {
      return;
    } else if (before_last.size() > longest_alias || aliases_.size() == most_aliases) {
      fault_ = "a field that holds a credential has too long an alias, or too many";
    } else {
      aliases_.insert(to_lower(before_last));
    }
  }

  std::span<const std::string> fields_;
  std::set<std::string> aliases_;
  std::string fault_;
};

}  // namespace

Result<std::vector<std::string>> find_graphql_aliases(const RequestHead& head, std::string_view body,
                                                      std::span<const std::string> fields) {
  if (head.fields.find("Content-Encoding")) return Error{"it has a content coding"};
  AliasFinder finder(fields);
  finder.read_encoded(query_of(head.target));
  const std::string_view type = head.fields.find("Content-Type").value_or("");
  if (head.fields.count("Content-Type") == 1 && iequals(trim(split(type, ";").front()), "application/json") &&
      Json::parse(body)) {
    // Variables are left out, since the text of an issue may hold anything.
    const auto documents = find_body_fields(body, BodyFormat::json, std::vector<std::string>{"query"});
    if (!documents) return Error{"it holds too many operations"};
    for (const BodyField& document : *documents) finder.read(document.text.reveal());
  } else if (contains(body, {"\0", 1}) && !istarts_with(type, "multipart/")) {
    return Error{"it is not in UTF-8"};
  } else {
    finder.read_encoded(body);
  }
  return finder.finish();
}

}  // namespace keyweir
