#pragma once

#include <string>
#include <vector>

#include "base/message.hpp"
#include "base/yaml.hpp"

namespace keyweir {

// Every way in which an origin might read a request's path: decoded once or twice, with `%2F` as data or as a
// separator, without letter case, empty segments or `;parameters`, and with or without a leading `//name`.
class PathReadings {
 public:
  using Segments = std::vector<std::string>;

  explicit PathReadings(std::string_view target);
  const std::vector<Segments>& all() const { return readings_; }

 private:
  void add(std::string_view path);

  std::vector<Segments> readings_;
};

// `METHOD[|METHOD] PATH` as in a policy, matched as broadly as a `deny` is.
class RoutePattern {
 public:
  // Both throw UserError.
  static RoutePattern parse(const YamlNode& rule);
  static RoutePattern parse_path(const YamlNode& path);

  bool matches(const RequestHead& head, const PathReadings& path) const;

 private:
  void set_path(std::string_view path, const YamlNode& place);
  bool matches_method(const RequestHead& head) const;

  std::vector<std::string> methods_;  // empty: any
  PathReadings::Segments segments_;
};

}  // namespace keyweir
