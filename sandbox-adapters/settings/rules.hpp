#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sandbox-adapters/settings/mixed_settings.hpp"

namespace keyweir {

// The keys that lead to a setting. A list's items have the list's own path.
using SettingPath = std::vector<std::string>;

// The settings of one format that a box may have, by how their values are judged. Each is a list of patterns
// with blanks between them, such as `install/scopes/*/url|name`: a glob or several for each key of a path.
// Letter case does not count, and `_` is `-`.
struct SettingsRules {
  std::string never{};      // though a pattern below, or being a switch, would keep them
  std::string variables{};  // judged by name and value, as in a `.env`
  std::string urls{};
  std::string names{};  // of variables that hold a secret
  std::string texts{};  // words, paths and commands, with all that is below them
};

const SettingsRules& rules_for(SettingsFormat format);

bool is_listed(const SettingPath& path, std::string_view patterns);
// Whether a pattern names something below `path`.
bool leads_to_listed(const SettingPath& path, std::string_view patterns);

}  // namespace keyweir
