#pragma once

#include <cstdint>

#include "sandbox-adapters/workspace/files/content.hpp"

namespace keyweir::workspace {

// One path's versions. The bases are what each side had when they last agreed. They differ from each other
// where the box was given something in place of the user's file.
struct PathVersions {
  FileVersion host_base;
  FileVersion box_base;
  FileVersion host;
  FileVersion box;
  FileVersion offered;  // what the box may have of `host`
};

enum class Resolution : std::uint8_t { agree, copy_in, copy_out, conflict };

// A side's version replaces the other's only if that one has not changed. Nothing is settled by guessing.
inline Resolution reconcile(const PathVersions& path) {
  if (path.box == path.box_base) return path.offered == path.box ? Resolution::agree : Resolution::copy_in;
  if (path.box == path.offered || path.box == path.host) return Resolution::agree;
  if (path.host == path.host_base) return Resolution::copy_out;
  const bool made_same_change = path.box.has_content_of(path.offered) || path.box.has_content_of(path.host);
  return made_same_change ? Resolution::agree : Resolution::conflict;
}

}  // namespace keyweir::workspace
