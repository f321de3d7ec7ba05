#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sandbox-adapters/folder_walk.hpp"
#include "sandbox-adapters/git.hpp"
#include "sandbox-adapters/layout.hpp"

namespace keyweir {

// Finds, in what a box is shown, the credentials to hide and the files that the host would run or obey.
class Guards {
 public:
  struct Options {
    std::vector<std::string> hide;
    std::vector<Path> named;  // granted by name, which shows a `.env` file
    Path copies;              // for files less their tokens; if empty, such files are hidden
    std::optional<Path> git;
  };
  Guards(Layout& layout, Options options);

  // The user's settings, and the repository that they were read in. It comes before any other repository.
  void guard_git_settings(const GitSettings& settings);
  // Also keeps the box from creating such files at the top.
  void guard_workspace(const Path& workspace);
  void guard_granted(const Path& path);
  void guard_programs(const Path& folder);  // its top only
  // A relative `core.hooksPath` starts at `work_tree`, which for a bare repository is the folder itself.
  void guard_git_folder(const Path& folder, const Path& work_tree);
  // What the home folder's links lead to, as in a repository of dotfiles, where it has other names.
  void guard_home();
  // What root could read in /etc, and the sockets of the user's agents.
  void guard_system();

 private:
  bool visit(const WalkEntry& entry, const Path& root);
  bool must_hide(const WalkEntry& entry) const;
  void guard_by_name(std::string_view path, std::string_view name);
  void guard_repository(const Path& dot_git);
  void guard_submodules(const Path& folder);
  // With all that they include. Returns each `core.hooksPath` in them.
  std::vector<std::string> guard_git_configs(std::vector<Path> files);
  void guard_hooks(const Path& folder);
  void strip_credentials(const Path& file);

  Layout& layout_;
  Options options_;
  std::vector<HidePattern> patterns_;
  std::vector<std::string> common_hook_paths_;
  std::map<Path, GitReferences> references_;  // so that git is asked once about each file
};

// The repositories and settings in the workspace that the host would obey, and that the box could write:
// those that have appeared since the spec was planned.
std::vector<Path> unprotected_settings(const BoxSpec& spec);

}  // namespace keyweir
