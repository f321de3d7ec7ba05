#pragma once

#include <string>
#include <string_view>

namespace keyweir {

// A file of settings, in the syntax of git, npm, Yarn, Gradle or TOML, without its logins and tokens. Its
// tool can still read it.
std::string without_credentials(std::string_view text);

}  // namespace keyweir
