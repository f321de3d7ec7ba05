#pragma once

#include "cli/config.hpp"
#include "sandbox-adapters/plan.hpp"

namespace keyweir {

// The policy's `box:`, and all that the two files say must be kept from a box: the wishes but for the command
// and the workspace. Throws UserError.
BoxWishes wishes_of(const Locations& locations, const Config& config, const Policy& policy);

// Takes the folders that the box can write off our own PATH, on which secret helpers find their programs.
// Call it before any thread starts.
void keep_box_off_path(const BoxSpec& spec);

}  // namespace keyweir
