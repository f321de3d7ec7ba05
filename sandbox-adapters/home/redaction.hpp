#pragma once

#include <string>
#include <string_view>

namespace keyweir {

// Instructions or a script, with a stand-in for each private key, token of a known shape, password in a URL,
// and generated value that follows a secret's name.
std::string redact_secrets(std::string_view text);

}  // namespace keyweir
