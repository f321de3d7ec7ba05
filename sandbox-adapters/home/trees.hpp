#pragma once

#include "sandbox-adapters/home/sources.hpp"
#include "sandbox-adapters/settings/tree.hpp"

// Settings on their way from several of the user's files into one of the box's.
namespace keyweir {

// The part that a box may have, less the variables that would hide its placeholders.
SettingsTree harmless_for_home(SettingsFormat format, const SettingsTree& users);
// Nothing if the file is missing or cannot be parsed, which the plan then notes.
std::optional<SettingsTree> read_harmless(SettingsFormat format, const Path& file, const HomeSources& sources,
                                          HomePlan& plan);
// Table by table; any other value of `upper` replaces that of `lower`.
void overlay(SettingsTree& lower, const SettingsTree& upper);
std::string settings_text(SettingsFormat format, const SettingsTree& tree);

}  // namespace keyweir
