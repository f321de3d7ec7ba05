#include "sandbox-adapters/home/trees.hpp"

#include <fmt/core.h>

#include "sandbox-adapters/settings/harmless.hpp"

namespace keyweir {
namespace {

bool is_withheld_variable(const boost::json::value& value) {
  const auto* inner = value.is_object() ? value.get_object().if_contains("value") : &value;
  return inner != nullptr && inner->is_string() && inner->get_string() == withheld_value;
}

}  // namespace

SettingsTree harmless_for_home(SettingsFormat format, const SettingsTree& users) {
  SettingsTree kept = harmless_settings(format, users, {});
  if (auto* variables = kept.if_contains("env"); variables != nullptr && variables->is_object()) {
    SettingsTree usable;
    for (const auto& member : variables->get_object()) {
      if (!is_withheld_variable(member.value())) usable[member.key()] = member.value();
    }
    *variables = std::move(usable);
  }
  return kept;
}

std::optional<SettingsTree> read_harmless(SettingsFormat format, const Path& file, const HomeSources& sources,
                                          HomePlan& plan) {
  const auto text = sources.read(file);
  if (!text) return std::nullopt;
  const auto users = parse_settings(*syntax_of(format, {}), *text);
  if (users) return harmless_for_home(format, *users);
  plan.notes.push_back(
      fmt::format("the box gets none of the settings in {}: {}", file.native(), users.error().message));
  return std::nullopt;
}

void overlay(SettingsTree& lower, const SettingsTree& upper) {
  for (const auto& member : upper) {
    boost::json::value& value = lower[member.key()];
    if (value.is_object() && member.value().is_object()) {
      overlay(value.get_object(), member.value().get_object());
    } else {
      value = member.value();
    }
  }
}

std::string settings_text(SettingsFormat format, const SettingsTree& tree) {
  return syntax_of(format, {})->write(tree);
}

}  // namespace keyweir
