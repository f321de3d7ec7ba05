#pragma once

#include "cli/command.hpp"

namespace keyweir {

void add_secret_import(Command secret);

}  // namespace keyweir
