#include "providers/route.hpp"

#include <array>

#include "base/field_names.hpp"
#include "base/target.hpp"
#include "base/wildcards.hpp"

namespace keyweir {
namespace {

bool fits_segment(const std::string& pattern, const std::string& segment) {
  return fits_wildcards(
      pattern, segment, [](char c) { return c == '*'; }, std::equal_to<>());
}

std::string decoded(std::string_view text, int times) {
  std::string result(text);
  for (int i = 0; i < times; ++i) result = percent_decode(result);
  return result;
}

// Cuts at slashes, and decodes each segment so many times.
PathReadings::Segments read_segments(std::string_view path, int times) {
  PathReadings::Segments segments;
  for (const std::string_view written : split(path, "/")) {
    std::string segment = to_lower(decoded(written, times));
    segment.resize(std::min(segment.find(';'), segment.size()));
    if (!segment.empty()) segments.push_back(std::move(segment));
  }
  return segments;
}

}  // namespace

PathReadings::PathReadings(std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  add(path);
  if (path.starts_with("//")) add(after_authority(path));
}

void PathReadings::add(std::string_view path) {
  readings_.push_back(read_segments(path, 1));
  if (!contains(path, "%")) return;
  for (const auto& [before, after] : {std::pair(0, 2), {1, 0}, {1, 1}, {2, 0}}) {
    readings_.push_back(read_segments(decoded(path, before), after));
  }
}

RoutePattern RoutePattern::parse(const YamlNode& rule) {
  constexpr std::array<std::string_view, 8> known{"GET",    "POST", "PUT",     "PATCH",
                                                  "DELETE", "HEAD", "OPTIONS", "ANY"};
  const std::string_view text = rule.text();
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos || trim(text.substr(0, slash)).empty()) {
    rule.fail("expected a method and a path, such as POST /oauth/token");
  }
  RoutePattern route;
  for (const std::string_view written : split(text.substr(0, slash), "|")) {
    const std::string& method = route.methods_.emplace_back(to_upper(trim(written)));
    if (std::find(known.begin(), known.end(), method) == known.end()) {
      rule.fail("unknown method; " + spelling_advice(method, known));
    }
  }
  if (std::count(route.methods_.begin(), route.methods_.end(), "ANY") > 0) route.methods_.clear();
  route.set_path(trim(text.substr(slash)), rule);
  return route;
}

RoutePattern RoutePattern::parse_path(const YamlNode& path) {
  RoutePattern route;
  route.set_path(path.text(), path);
  return route;
}

void RoutePattern::set_path(std::string_view path, const YamlNode& place) {
  if (!Target::parse(path) || contains(path, "?")) {
    place.fail("expected a plain path with no query, such as /oauth/token or /api/**");
  }
  segments_ = read_segments(path, 1);
}

bool RoutePattern::matches(const RequestHead& head, const PathReadings& path) const {
  const auto fits = [this](const PathReadings::Segments& reading) {
    return fits_wildcards(
        segments_, reading, [](const std::string& part) { return part == "**"; }, fits_segment);
  };
  return std::any_of(path.all().begin(), path.all().end(), fits) && matches_method(head);
}

bool RoutePattern::matches_method(const RequestHead& head) const {
  const auto listed = [this](std::string_view method) {
    return std::any_of(methods_.begin(), methods_.end(), [&](const std::string& own) {
      return iequals(own, method) || (own == "GET" && iequals(method, "HEAD"));
    });
  };
  if (methods_.empty() || listed(head.method)) return true;
  // With an override of any value, the origin might take it for one of our methods.
  for (const Field field : head.fields) {
    if (is_method_override(field.name)) return true;
  }
  const std::size_t mark = head.target.find('?');
  return mark != std::string::npos && contains(to_lower(percent_decode(head.target.substr(mark))), "_method");
}

}  // namespace keyweir
