#pragma once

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

  // Also keeps the box from creating such files at the top.
  void guard_workspace(const Path& workspace);
  void guard_granted(const Path& path);
  void guard_programs(const Path& folder);  // its top only
  void guard_git_folder(const Path& folder);
  void guard_git_settings(const GitSettings& settings);
  // What root could read in /etc, and the sockets of the user's agents.
  void guard_system();

 private:
  bool visit(const WalkEntry& entry, const Path& root);
  bool must_hide(const WalkEntry& entry) const;
  void guard_repository(const Path& dot_git);
  void guard_submodules(const Path& folder);
  // These two return the file's text.
  std::string guard_git_config(const Path& file);
  std::string strip_credentials(const Path& file);

  Layout& layout_;
  Options options_;
  std::vector<HidePattern> patterns_;
};

// The repositories and settings in the workspace that the host would obey, and that the box could write:
// those that have appeared since the spec was planned.
std::vector<Path> unprotected_settings(const BoxSpec& spec);

}  // namespace keyweir
