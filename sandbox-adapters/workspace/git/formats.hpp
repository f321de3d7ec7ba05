#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "sandbox-adapters/workspace/files/fields.hpp"
#include "sandbox-adapters/workspace/files/tree.hpp"

// The few files of a repository that we read ourselves, because git may not be run on the box's.
namespace keyweir::workspace {

inline constexpr std::string_view branch_prefix = "refs/heads/";
inline constexpr std::string_view symbolic_prefix = "ref: ";

bool is_object_id(std::string_view text);
// Below `refs/`, by the rules of `git check-ref-format`.
bool is_ref_name(std::string_view name);
// A loose ref or HEAD: an id, or `ref: NAME`. Empty if it is neither.
std::string parse_ref_value(std::string_view text);
TextMap parse_packed_refs(std::string_view text);

struct StashEntry {
  std::string commit;
  std::string message;
};
std::vector<StashEntry> parse_stash_log(std::string_view text);  // the oldest first

// Writes into an index of version 2 or 3, with SHA-1 ids, the stat of each file that is known to have its
// entry's content. git would otherwise read every file again. `id` is 20 raw bytes.
void fill_index_stats(
    std::string& index,
    const std::function<std::optional<FileStat>(std::string_view path, std::string_view id)>& stat_of);

}  // namespace keyweir::workspace
