#pragma once

#include <functional>
#include <optional>

#include "sandbox-adapters/box_spec.hpp"

// A mount needs something to lie on, so an empty placeholder stands for a protected path that is missing.
namespace keyweir {

// Whether `hold_place` would make a placeholder here, or has.
bool is_vacant(const Path& path);

// Makes or shares the placeholder, and gives its lock, which is empty if the path needs none. Absent if
// nothing can be made there, by a box either. Throws UserError.
std::optional<Descriptor> hold_place(const Mount& mount, const std::function<void()>& before_holding);

// Removes it. False if a run still holds it.
bool release_placeholder(const Path& path);

}  // namespace keyweir
