#include "base/http/target.hpp"

#include <bit>
#include <utility>

#include "base/http/message.hpp"
#include "base/text/char_set.hpp"
#include "base/text/text.hpp"

namespace keyweir {
namespace {

// Some origins drop a `;parameter` before they resolve dots, and some take a backslash for a slash.
bool has_dot_segment(std::string_view path) {
  if (!contains(path, "/.") && !contains(path, "\\.")) return false;
  const auto segments = split(path, "/\\");
  return std::any_of(segments.begin(), segments.end(), [](std::string_view segment) {
    segment = segment.substr(0, segment.find(';'));
    return segment == "." || segment == "..";
  });
}

// Python's http.server cuts the request line at Latin-1's spaces too, so it reads `/admin\xa0` as `/admin`.
// The same bytes may end a UTF-8 character.
bool ends_in_latin1_space(std::string_view target) {
  if (!target.ends_with('\x85') && !target.ends_with('\xa0')) return false;
  std::size_t start = target.size() - 1;
  while ((target[start] & 0xc0) == 0x80) --start;
  return std::cmp_not_equal(std::countl_one(static_cast<unsigned char>(target[start])),
                            target.size() - start);
}

std::optional<std::string_view> ambiguity_in(std::string_view path) {
  static constexpr CharSet harmless(
      [](char c) { return !is_control(c) && c != '%' && c != '\\' && c != '.'; });
  if (harmless.has_all(path)) return std::nullopt;
  if (has_bad_escape(path)) return "a % that two hexadecimal digits do not follow";
  const std::string decoded = percent_decode(path);
  if (contains(decoded, "\\")) return "a backslash";
  if (std::any_of(decoded.begin(), decoded.end(), is_control)) return "a control byte";
  // A plain `.` is either kept or dropped, and the policy judges both.
  const std::string rest = contains(path, "/.") ? percent_decode(without_dot_segments(path)) : decoded;
  if (has_dot_segment(rest) || (contains(rest, "%") && has_dot_segment(percent_decode(rest)))) {
    return "a . or .. segment other than a plain /./";
  }
  return std::nullopt;
}

}  // namespace

Result<Target, Refusal> Target::parse(std::string_view text) {
  if (!text.starts_with('/'))
    return Refusal{RefusalCode::bad_request, "The request's path must start with /."};
  const std::string_view path = text.substr(0, text.find('?'));
  if (const auto ambiguity = contains(text, "#") ? "a #" : ambiguity_in(path)) {
    return Refusal{RefusalCode::ambiguous_path,
                   "The path holds " + std::string(*ambiguity) + ", which origins read in different ways."};
  }
  if (!is_target_text(text) || ends_in_latin1_space(text)) {
    return Refusal{RefusalCode::bad_request, "A space or a control byte in a URL must be percent-encoded."};
  }
  return Target(text, path.size());
}

std::string without_dot_segments(std::string_view path) {
  std::string rest;
  for (const std::string_view segment : split(path.substr(1), "/")) {
    if (segment != ".") rest.append("/").append(segment);
  }
  return path.ends_with("/.") ? rest + '/' : rest;
}

std::string_view after_authority(std::string_view path) {
  const std::size_t end = path.find('/', path.find_first_not_of('/'));
  return end == std::string_view::npos ? "/" : path.substr(end);
}

std::vector<QueryParameter> split_query(std::string_view query, std::string_view separators) {
  std::vector<QueryParameter> parameters;
  while (!query.empty()) {
    const std::string_view text =
        query.substr(0, separators.size() == 1 ? query.find(separators[0]) : query.find_first_of(separators));
    query.remove_prefix(std::min(text.size() + 1, query.size()));
    if (text.empty()) continue;
    const std::string_view key = text.substr(0, text.find('='));
    parameters.push_back({key, text.substr(std::min(key.size() + 1, text.size())), text});
  }
  return parameters;
}

}  // namespace keyweir
