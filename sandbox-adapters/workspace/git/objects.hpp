#pragma once

#include <string>

#include "sandbox-adapters/workspace/git/side.hpp"

// Moves git's objects between the two sides, as packs. All calls throw UserError.
namespace keyweir::workspace {

// A repository of our own that holds hard links to the objects of one of the box's, and nothing else of it.
// So git can read those without meeting the box's settings, alternates, links or pipes.
class ObjectView {
 public:
  ObjectView(Path folder, const Path& program, const Path& empty_folder);

  void make(bool uses_sha256) const;
  void follow(const Tree& box_common) const;

  const GitCommand& git() const { return git_; }
  const Path& folder() const { return folder_; }

 private:
  Path folder_;
  GitCommand git_;
};

// Gives the box what `wanted` reach, less what `known` do, and nothing else of the user's repository.
void send_objects(const GitSide& host, const GitSide& box, const ObjectView& view, const Words& wanted,
                  const Words& known, bool is_partial);

// Has the host's git check and take what `wanted` reach. `known` are tips that both sides have.
void receive_objects(const GitSide& host, const ObjectView& view, const Words& wanted, const Words& known,
                     bool is_partial);

// For `undo`: a pack of what `tips` reach and `kept` do not, since git may prune that. Empty if there is
// none.
std::string pack_of(const GitCommand& git, const Words& tips, const Words& kept);

// The Git LFS objects whose pointers `wanted` reach and `known` do not.
PathSet lfs_objects_named(const GitCommand& git, const Words& wanted, const Words& known);
// Copies those of `only`, or all, that `to` lacks, each only if its content has its name.
void copy_lfs_objects(const Tree& from_common, const Tree& to_common, const PathSet* only);

}  // namespace keyweir::workspace
