#pragma once

#include "sandbox-adapters/workspace/git/location.hpp"
#include "sandbox-adapters/workspace/git/repository.hpp"

// Makes one side of a work tree for the other, and takes one away. A new side is empty, and is then filled as
// any other is. All calls throw UserError.
namespace keyweir::workspace {

GitSide host_side(const Sides& sides, const GitFolders<Path>& folders);
GitSide box_side(const Sides& sides, const GitFolders<std::string>& folders, const Path& host_common);

// Whether the box's repository is the one that was paired with this one of the user's.
bool is_paired(const Sides& sides, const GitFolders<std::string>& in_box, const Path& host_common);
// `git submodule deinit` and `absorbgitdirs` move a repository's folder.
void follow_moved_folder(Sides& sides, const GitFolders<std::string>& in_box, const Path& host_common);

void make_in_box(Sides& sides, const std::string& root, const GitFolders<Path>& on_host);
// With `git init`, so none of the box's settings or hooks comes along.
void make_on_host(Sides& sides, const std::string& root, const GitFolders<std::string>& in_box);
void make_worktree_on_host(Sides& sides, const std::string& root, const GitFolders<std::string>& in_box,
                           const GitSide& main);

// Sets the box's side aside, and forgets what the two agreed on. Returns where it is kept, if there was one.
std::optional<Path> unpair(Sides& sides, const std::string& root);
// Moves the user's git folders to where `undo` finds them. False if they are on another file system.
bool remove_on_host(Sides& sides, const std::string& root, const GitFolders<Path>& on_host);

// The locks of git commands that ended with their box.
void remove_stale_locks(const Tree& mirror, const GitFolders<std::string>& in_box);

}  // namespace keyweir::workspace
