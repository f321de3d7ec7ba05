#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sandbox-adapters/layout.hpp"

namespace keyweir {

// A remote, from any of the ways of writing one.
struct GitRemote {
  std::string host;        // with the port, if it is that of an https remote
  std::string repository;  // `/acme/widget`, without `.git`
  std::string ssh_prefix;  // such as `git@github.com:`; empty for https

  static std::optional<GitRemote> parse(std::string_view url);
};

struct GitSetting {
  std::string scope;  // such as `global` or `local`
  Path file;
  std::string key;
  std::string value;
};

// The settings that send git to other files.
struct GitReferences {
  std::vector<Path> files;              // of settings, included under any condition
  std::vector<std::string> hook_paths;  // each `core.hooksPath`, which may be relative to a work tree

  // Of one file alone, whoever owns it. Empty without git. Throws UserError if git cannot read it.
  static GitReferences in_file(const std::optional<Path>& git, const Path& file);
};

// git's settings in one folder, as the host's own git reads them. Empty without git.
// Throws UserError if git cannot read them all.
class GitSettings {
 public:
  GitSettings(const std::optional<Path>& git, const Path& folder);

  std::vector<GitRemote> remotes() const;   // `origin` first
  GitReferences common_references() const;  // what holds in every repository, with its own files
  const Path& top() const { return top_; }  // the nearest folder that has a `.git`, or else the root
  const std::vector<GitSetting>& all() const { return settings_; }
  const GitSetting* last(std::string_view key) const;
  // For the private home, by path: what git needs to work beside these mounts.
  std::map<std::string, std::string> home_files(const std::vector<Mount>& mounts) const;

 private:
  Path top_;
  std::vector<GitSetting> settings_;
};

// Whether each work tree of the repository in this folder may have a `config.worktree`.
bool has_worktree_config(const Path& git_folder);
// The folder that a `.git` file names.
std::optional<Path> linked_git_folder(const Path& git_file);
// The repository's folder, if the workspace is a worktree or submodule that the repository knows as such.
std::optional<Path> repository_elsewhere(const Path& workspace);

}  // namespace keyweir
