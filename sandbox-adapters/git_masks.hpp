#pragma once

#include <map>
#include <string>
#include <vector>

#include "sandbox-adapters/box_spec.hpp"

// Lets git in a box work beside the files that are hidden, stripped, or held by a placeholder.
namespace keyweir {

// The files of `.config/git` in the private home, by path. They keep git from staging a mask in the
// repository at `top`, or in any other that the box can write.
std::map<std::string, std::string> git_files_for_masks(const std::vector<Mount>& mounts, const Path& top,
                                                       const std::string& users_ignore_list);

}  // namespace keyweir
