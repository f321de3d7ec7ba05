#include "providers/attach/route.hpp"

#include <array>

#include "base/http/field_names.hpp"
#include "base/http/target.hpp"
#include "base/text/wildcards.hpp"

namespace keyweir {
namespace {

bool names_other_method(const RequestHead& head) {
  for (const Field field : head.fields) {
    if (is_method_override(field.name)) return true;
  }
  const std::size_t mark = head.target.find('?');
  return mark != std::string::npos &&
         icontains(percent_decode(std::string_view(head.target).substr(mark)), "_method");
}

std::string decoded(std::string_view text, int times) {
  std::string result(text);
  for (int i = 0; i < times && contains(result, "%"); ++i) result = percent_decode(result);
  return result;
}

// Cuts at slashes, and decodes each segment so many times.
PathReadings::Segments read_segments(std::string_view path, int times) {
  PathReadings::Segments segments;
  const auto pieces = split(path, "/");
  segments.reserve(pieces.size());
  for (const std::string_view written : pieces) {
    std::string segment = decoded(written, times);
    segment.resize(std::min(segment.find(';'), segment.size()));
    for (char& c : segment) c = to_lower(c);
    if (!segment.empty() && std::string_view(segment) != ".") segments.push_back(std::move(segment));
  }
  return segments;
}

}  // namespace

bool fits_glob(std::string_view glob, std::string_view text) {
  return fits_wildcards(
      glob, text, [](char c) { return c == '*'; }, std::equal_to<>());
}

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

RouteReading::RouteReading(const RequestHead& request)
    : head(request), path(request.target), has_override(names_other_method(request)) {}

RoutePattern RoutePattern::parse(std::string_view text, const YamlNode& rule) {
  constexpr std::array<std::string_view, 8> known{"GET",    "POST", "PUT",     "PATCH",
                                                  "DELETE", "HEAD", "OPTIONS", "ANY"};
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
  const std::size_t mark = std::min(text.find('?', slash), text.size());
  if (mark < text.size()) {
    route.query_key_ = to_lower(trim(text.substr(mark + 1)));
    if (!is_token(route.query_key_) || contains(route.query_key_, "&"))
      rule.fail("expected a plain path with no query, or with one key, such as /bucket?session");
  }
  route.set_path(trim(text.substr(slash, mark - slash)), rule);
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

bool RoutePattern::fits(const PathReadings::Segments& reading) const {
  return fits_wildcards(
      segments_, reading, [](std::string_view part) { return part == "**"; }, fits_glob);
}

bool RoutePattern::has_method(std::string_view method) const {
  return methods_.empty() || std::any_of(methods_.begin(), methods_.end(), [&](std::string_view own) {
           return iequals(own, method) || (own == "GET" && iequals(method, "HEAD"));
         });
}

bool RoutePattern::has_query_key(const RequestHead& head) const {
  if (query_key_.empty()) return true;
  const auto parameters = split_query(head.target, "?&;");
  return std::any_of(parameters.begin(), parameters.end(), [this](const QueryParameter& parameter) {
    const std::string key = decoded(parameter.key, 2);
    return iequals(trim(key.substr(0, key.find('['))), query_key_);
  });
}

bool RoutePattern::matches(const RouteReading& request) const {
  const auto& readings = request.path.all();
  return (request.has_override || has_method(request.head.method)) &&
         std::any_of(readings.begin(), readings.end(),
                     [this](const auto& reading) { return fits(reading); }) &&
         has_query_key(request.head);
}

bool RoutePattern::matches_as_written(const RouteReading& request) const {
  const RequestHead& head = request.head;
  const std::string_view written = std::string_view(head.target).substr(0, head.target.find('?'));
  return fits(request.path.all().front()) && has_method(head.method) && has_query_key(head) &&
         !request.has_override && !written.starts_with("//") && !contains(percent_decode(written), ";");
}

}  // namespace keyweir
