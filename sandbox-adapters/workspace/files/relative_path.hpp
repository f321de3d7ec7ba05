#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

// Paths below a mirrored folder, such as `src/main.c`. The folder itself is the empty path.
namespace keyweir::workspace {

using PathSet = std::set<std::string, std::less<>>;

inline std::string join(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!folder.empty() && !name.empty()) path += '/';
  return path.append(name);
}

constexpr std::string_view parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

constexpr std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

constexpr bool is_at_or_below(std::string_view path, std::string_view folder) {
  return folder.empty() ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

// `path` is at or below `folder`.
constexpr std::string_view below(std::string_view path, std::string_view folder) {
  return folder.empty() ? path : path.substr(std::min(path.size(), folder.size() + 1));
}

// The entry of a set or map for the path, or else for the nearest folder above it.
template <class Paths>
auto find_at_or_above(Paths& paths, std::string_view path) {
  for (; !paths.empty(); path = parent_of(path)) {
    const auto found = paths.find(path);
    if (found != paths.end() || path.empty()) return found;
  }
  return paths.end();
}

inline bool covers(const PathSet& folders, std::string_view path) {
  return find_at_or_above(folders, path) != folders.end();
}

inline bool has_any_below(const PathSet& paths, std::string_view folder) {
  const std::string prefix = folder.empty() ? "" : std::string(folder) + '/';
  const auto first = paths.lower_bound(prefix);
  return first != paths.end() && first->starts_with(prefix);
}

}  // namespace keyweir::workspace
