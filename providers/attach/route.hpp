#pragma once

#include <string>
#include <vector>

#include "base/http/message.hpp"
#include "base/yaml/yaml.hpp"

namespace keyweir {

// Every way in which an origin might read a request's path: decoded once or twice, with `%2F` as data or as a
// separator, without letter case, empty or `.` segments or `;parameters`, and with or without a leading
// `//name`.
class PathReadings {
 public:
  using Segments = std::vector<std::string>;

  explicit PathReadings(std::string_view target);
  const std::vector<Segments>& all() const { return readings_; }

 private:
  void add(std::string_view path);

  std::vector<Segments> readings_;
};

// A request as routes are matched against it. The head must outlive it.
struct RouteReading {
  explicit RouteReading(const RequestHead& request);

  const RequestHead& head;
  PathReadings path;
  bool has_override;  // of any value, with which the origin might take the request for any method
};

// `*` is any text.
bool fits_glob(std::string_view glob, std::string_view text);

// `METHOD[|METHOD] PATH[?KEY]` as in a policy.
class RoutePattern {
 public:
  // Both throw UserError.
  static RoutePattern parse(std::string_view text, const YamlNode& rule);
  static RoutePattern parse_path(const YamlNode& path);

  // As broadly as a `deny` does.
  bool matches(const RouteReading& request) const;
  // In the usual reading, of a request with nothing in it that invites another.
  bool matches_as_written(const RouteReading& request) const;

 private:
  void set_path(std::string_view path, const YamlNode& place);
  bool fits(const PathReadings::Segments& reading) const;
  bool has_method(std::string_view method) const;
  bool has_query_key(const RequestHead& head) const;

  std::vector<std::string> methods_;  // empty: any
  PathReadings::Segments segments_;
  std::string query_key_;  // that must be there, if any
};

}  // namespace keyweir
