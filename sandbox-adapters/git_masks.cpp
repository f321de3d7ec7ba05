#include "sandbox-adapters/git_masks.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/text.hpp"
#include "sandbox-adapters/git.hpp"
#include "sandbox-adapters/layout.hpp"
#include "sandbox-adapters/placeholders.hpp"

namespace keyweir {
namespace {

bool is_mask(const Mount& mount) {
  return mount.kind == Mount::Kind::hidden ||
         (mount.kind == Mount::Kind::write_protected && mount.source != mount.path);
}

// The tops of those that hold the path, and in which the box may stage files.
std::vector<Path> work_trees_above(const Path& path, const Path& top, const Layout& writable) {
  std::vector<Path> tops;
  for (Path at = path; at.filename() != ".git" && at.parent_path().has_relative_path();) {
    at = at.parent_path();
    if (at == top || (writable.is_writable(at / ".git") && !is_vacant(at / ".git"))) tops.push_back(at);
  }
  return tops;
}

Path git_folder_of(const Path& top) {
  return resolve_links(linked_git_folder(top / ".git").value_or(top / ".git")).real;
}

// For a list of ignored files, a list of attributes, or a condition in git's settings.
std::string as_git_pattern(std::string path) {
  const auto is_special = [](char c) { return is_control(c) || contains(" \\*[\"", {&c, 1}); };
  std::replace_if(path.begin(), path.end(), is_special, '?');
  return path;
}

}  // namespace

std::map<std::string, std::string> git_files_for_masks(const std::vector<Mount>& mounts, const Path& top,
                                                       const std::string& users_ignore_list) {
  const Layout writable = Layout::writable_part(mounts);
  std::string settings =
      "# Written by keyweir. A hidden file is staged as it was, not as it appears.\n"
      "[filter \"keyweir\"]\n\tclean = test -w %f && cat || git cat-file blob :%f\n";
  std::string attributes;  // for all repositories, as the filter leaves a writable file alone
  std::map<Path, std::string> ignored{{top, ""}};
  for (const Mount& mount : mounts) {
    // If the box began to track a hidden file, the user's next commit would publish its real content. A
    // placeholder would make `git clean` and `git stash -u` fail.
    if (!is_mask(mount) && (mount.kind != Mount::Kind::write_protected || !is_vacant(mount.path))) continue;
    for (const Path& tree : work_trees_above(mount.path, top, writable)) {
      const std::string pattern = as_git_pattern(mount.path.native().substr(tree.native().size()));
      ignored[tree].append(pattern).append("\n");
      if (is_mask(mount)) attributes.append(pattern).append(" filter=keyweir\n");
    }
  }

  std::map<std::string, std::string> files{{".config/git/attributes", attributes}};
  for (const auto& [tree, patterns] : ignored) {
    std::string list = ".config/git/ignore";
    if (tree != top) {
      list = ".config/git/repositories/" + to_hex(sha256(tree.native())).substr(0, 16);
      settings += fmt::format("[includeIf \"gitdir:{}\"]\n\tpath = ~/{}.config\n",
                              as_git_pattern(git_folder_of(tree)), list);
      files[list + ".config"] = fmt::format("[core]\n\texcludesFile = ~/{}\n", list);
    }
    files[list] = fmt::format("{}\n{}", users_ignore_list, patterns);
  }
  files[".config/git/config"] = settings;
  return files;
}

}  // namespace keyweir
