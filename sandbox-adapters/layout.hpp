#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sandbox-adapters/box_spec.hpp"
#include "sandbox-adapters/paths.hpp"

namespace keyweir {

// What a box sees of the host's files. Unless a call resolves it, a path has no link before its last part.
class Layout {
 public:
  // The box's own home covers `masked_home`, so that only what is shown below it is visible.
  explicit Layout(Path masked_home = {}) : masked_home_(std::move(masked_home)) {}
  explicit Layout(const BoxSpec& spec);
  // The host's folders that these mounts let a box write, as if nothing in them were protected.
  static Layout writable_part(const std::vector<Mount>& mounts);

  bool is_visible(const Path& path) const;
  bool is_writable(const Path& path) const;
  // Whether a box can change the file, or where its name leads.
  bool can_influence(const Resolved& path) const;
  // Whether a link that a box can change leads out of what it sees.
  bool leads_out(const Resolved& path) const;

  void show(const Resolved& path, Mount::Kind kind);
  // These resolve the path, and pin the way to it. They leave alone what is out of the box's reach.
  void hide(const Path& path);
  void protect(const Path& path) { protect(path, false); }
  void protect_file(const Path& path) { protect(path, true); }
  // Shows `copy` in the place of a visible file.
  void substitute(const Path& path, const Path& copy);
  void pin_folders_above(const Path& path);

  std::vector<Mount> mounts() const;

 private:
  const Mount* cover(const Path& path) const;
  void protect(const Path& path, bool is_file);
  void pin_links(const Resolved& path);
  void put(const Mount& mount);

  Path masked_home_;
  std::map<Path, Mount> mounts_;
};

}  // namespace keyweir
