#include "sandbox-adapters/layout.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace keyweir {

namespace fs = std::filesystem;

Layout::Layout(const BoxSpec& spec) : masked_home_(spec.home.in_box) {
  for (const Mount& mount : spec.mounts) {
    if (mount.source != spec.home.on_host) mounts_.insert_or_assign(mount.path, mount);
  }
}

Layout Layout::writable_part(const std::vector<Mount>& mounts) {
  Layout layout;
  for (const Mount& mount : mounts) {
    if (mount.kind == Mount::Kind::writable) layout.show({mount.source, {}}, mount.kind);
  }
  return layout;
}

const Mount* Layout::cover(const Path& path) const {
  for (Path at = path; at.has_relative_path(); at = at.parent_path()) {
    const auto found = mounts_.find(at);
    if (found != mounts_.end() && found->second.kind != Mount::Kind::pinned) return &found->second;
    if (at == masked_home_) break;
  }
  return nullptr;
}

bool Layout::is_visible(const Path& path) const {
  const Mount* mount = cover(path);
  return mount != nullptr && mount->kind != Mount::Kind::hidden;
}

bool Layout::is_writable(const Path& path) const {
  const Mount* mount = cover(path);
  return mount != nullptr && mount->kind == Mount::Kind::writable;
}

bool Layout::can_influence(const Resolved& path) const {
  const auto writable = [this](const Path& each) { return is_writable(each); };
  return writable(path.real) || std::any_of(path.links.begin(), path.links.end(), writable);
}

bool Layout::leads_out(const Resolved& path) const { return can_influence(path) && !is_writable(path.real); }

void Layout::show(const Resolved& path, Mount::Kind kind) {
  const bool is_writing = kind == Mount::Kind::writable;
  if (!(is_writing ? is_writable(path.real) : is_visible(path.real))) put({kind, path.real});
  for (const Path& link : path.links) {
    if (!is_visible(link)) put({is_writing ? Mount::Kind::readable : kind, link});
  }
}

void Layout::hide(const Path& path) {
  const Resolved resolved = resolve_links(path);
  pin_links(resolved);
  if (type_of(resolved.real) == fs::file_type::not_found) return;
  const auto first = mounts_.lower_bound(resolved.real);
  const auto is_outside = [&](const auto& entry) { return !is_within(entry.first, resolved.real); };
  mounts_.erase(first, std::find_if(first, mounts_.end(), is_outside));
  if (!is_visible(resolved.real)) return;
  pin_folders_above(resolved.real);
  put({Mount::Kind::hidden, resolved.real});
}

void Layout::protect(const Path& path, bool is_file) {
  const Resolved resolved = resolve_links(path);
  pin_links(resolved);
  // Of a path that does not exist, the first missing part is kept from being made.
  Path target = resolved.real;
  while (type_of(target.parent_path()) != fs::file_type::directory) target = target.parent_path();
  if (!is_writable(target) || type_of(target) == fs::file_type::symlink) return;  // a loop, pinned above
  pin_folders_above(target);
  put({Mount::Kind::write_protected, target, target, is_file && target == resolved.real});
}

void Layout::substitute(const Path& path, const Path& copy) {
  const Path real = resolve_links(path).real;
  if (!is_visible(real)) return;
  pin_folders_above(real);
  const bool is_system = cover(real)->kind == Mount::Kind::system;
  put({is_system ? Mount::Kind::system : Mount::Kind::write_protected, real, copy});
}

void Layout::pin_links(const Resolved& path) {
  for (const Path& link : path.links) {
    if (!is_writable(link)) continue;
    pin_folders_above(link);
    put({Mount::Kind::pinned, link});
  }
}

void Layout::pin_folders_above(const Path& path) {
  for (Path at = path.parent_path(); !mounts_.contains(at) && is_writable(at); at = at.parent_path())
    put({Mount::Kind::pinned, at});
}

void Layout::put(const Mount& mount) {
  constexpr std::size_t most_mounts = 1000;
  mounts_.insert_or_assign(mount.path, mount);
  if (mounts_.size() > most_mounts) {
    throw UserError(
        fmt::format("the box needs more than {} paths shown, hidden or protected one by one, such as {}; "
                    "grant less, or put whole folders in `box.hide`",
                    most_mounts, printable(mount.path.native())));
  }
}

std::vector<Mount> Layout::mounts() const {
  std::vector<Mount> list;
  for (const auto& [path, mount] : mounts_) {
    // A folder that was granted later shows the link already.
    const bool is_shown_link = mount.kind != Mount::Kind::pinned && type_of(path) == fs::file_type::symlink &&
                               is_visible(path.parent_path());
    // A folder above it was protected later, and a pin would be a writable mount in there.
    const bool is_stale_pin = mount.kind == Mount::Kind::pinned && !is_writable(path);
    if (!is_shown_link && !is_stale_pin) list.push_back(mount);
  }
  return list;
}

}  // namespace keyweir
