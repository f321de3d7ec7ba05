#pragma once

#include "cli/command.hpp"

namespace keyweir {

void add_provider_add(Command provider);

}  // namespace keyweir
