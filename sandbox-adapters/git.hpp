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

// git's settings in one folder, as the host's own git reads them. Empty without git.
// Throws UserError if git cannot read them all.
class GitSettings {
 public:
  GitSettings(const std::optional<Path>& git, const Path& folder);

  std::vector<GitRemote> remotes() const;  // `origin` first
  std::vector<Path> included_files() const;
  std::vector<Path> hook_folders() const;  // by `core.hooksPath`
  // For the private home, by path: the user's identity, and what git needs to work through the proxy
  // and beside these mounts.
  std::map<std::string, std::string> home_files(const std::vector<Mount>& mounts) const;

 private:
  struct Setting {
    bool is_global;
    Path file;
    std::string key;
    std::string value;
  };
  const Setting* last(std::string_view key) const;

  Path top_;
  std::vector<Setting> settings_;
};

// The folder that a `.git` file names.
std::optional<Path> linked_git_folder(const Path& git_file);
// The repository's folder, if the workspace is a worktree or submodule that the repository knows as such.
std::optional<Path> repository_elsewhere(const Path& workspace);

}  // namespace keyweir
