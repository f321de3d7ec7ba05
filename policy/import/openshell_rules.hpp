#pragma once

#include "policy/import/draft.hpp"

// What one of OpenShell's endpoints says. All throw UserError.

namespace keyweir::openshell {

std::string host_of(const YamlNode& endpoint);
std::vector<std::uint16_t> ports_of(const YamlNode& endpoint);
bool has_request_rules(const YamlNode& endpoint);
// Whoever wrote rules meant them to hold, so with no protocol they make it `rest`.
std::string protocol_of(const YamlNode& endpoint);

// For an endpoint that OpenShell inspects. Its code keeps a path's `*` within a segment and its manual does
// not, so an allow is read in the first way and a deny in the second.
void import_rules(Draft& draft, const YamlNode& endpoint, const std::vector<HostPattern>& hosts);

}  // namespace keyweir::openshell
