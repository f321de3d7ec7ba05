#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sandbox-adapters/settings/mixed_settings.hpp"

namespace keyweir {

// One setting of a file of lines. The views lie in its text.
struct SettingLine {
  std::string key;
  std::string value;
  std::string_view whole;    // with its line end
  std::string_view written;  // the value, with its quotes
};

// Lines that set nothing are passed over, as the dotenv libraries do. A value is as it would stand between
// double quotes, so `$NAME` is a reference and `\$` is not. In an `.envrc`, only exports count.
Result<std::vector<SettingLine>> read_dotenv(std::string_view text, bool is_envrc);
// Such a value as the shell and those libraries all read it, as far as they can agree.
std::string written_for_dotenv(std::string_view value);
// The variables that such a value refers to; `(` stands for a command.
std::vector<std::string> dotenv_references(std::string_view value);

}  // namespace keyweir
