#include "sandbox-adapters/guards.hpp"

#include <sys/stat.h>

#include <set>

#include "base/crypto.hpp"
#include "base/text.hpp"
#include "sandbox-adapters/credentials.hpp"
#include "sandbox-adapters/stripping.hpp"

namespace keyweir {
namespace {

using std::filesystem::file_type;

// clang-format off
// Protected wherever they are, and at the top of the workspace even if they do not exist.
constexpr std::array reserved_names{"keyweir.yaml", ".mcp.json", ".claude", ".codex", ".gemini", ".cursor",
                                    ".vscode", ".idea"};
constexpr std::array other_obeyed_names{
    ".devcontainer", ".devcontainer.json", ".zed", ".windsurf", ".opencode", "opencode.json", ".gitmodules",
    ".gitconfig", ".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".bashrc", ".bash_profile",
    ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile", ".envrc", ".ripgreprc"};
constexpr std::array obeyed_in_home{".config/git", ".config/fish", ".config/autostart", ".config/systemd",
                                    ".config/Code", ".config/environment.d", "Library/LaunchAgents",
                                    ".config/git/config", ".config/fish/config.fish", ".claude/settings.json",
                                    ".codex/config.toml", ".gemini/settings.json"};
constexpr std::array settings_in_home{".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml",
                                      ".gradle/gradle.properties"};
// clang-format on

bool is_obeyed(std::string_view name) {
  return is_among(name, reserved_names) || is_among(name, other_obeyed_names) ||
         name.ends_with(".code-workspace");
}

// Published packages: most of a workspace's files, and none of its owner's secrets.
bool holds_packages(std::string_view name) {
  return name == "node_modules" || name == "site-packages" || name == "__pycache__";
}

bool is_in_packages(std::string_view below_root) {
  const auto names = split(below_root, "/");
  return std::any_of(names.begin(), names.end(), holds_packages);
}

bool is_git_folder(const Path& folder) { return type_of(folder / "HEAD") != file_type::not_found; }

// git takes any folder with these for a repository, even a work tree's top once its `.git` is damaged.
std::optional<Path> bare_repository_at(const WalkEntry& entry) {
  if (!iequals(entry.name, "HEAD") || entry.type == WalkEntry::Type::folder) return std::nullopt;
  Path folder = Path(entry.path).parent_path();
  const auto has = [&](const char* name) { return type_of(folder / name) != file_type::not_found; };
  if (has("commondir") || (has("objects") && has("refs"))) return folder;
  return std::nullopt;
}

}  // namespace

Guards::Guards(Layout& layout, Options options)
    : layout_(layout), options_(std::move(options)), patterns_(options_.hide.begin(), options_.hide.end()) {
  for (const HidePattern& pattern : patterns_) {
    for (const Path& path : pattern.absolute_matches()) layout_.hide(path);
  }
}

void Guards::guard_workspace(const Path& workspace) {
  for (const char* name : reserved_names) layout_.protect(workspace / name);
  // Not only if it is missing: another run may have put its placeholder there since the walk.
  if (!is_git_folder(workspace / ".git")) layout_.protect(workspace / ".git");
}

void Guards::guard_granted(const Path& path) {
  for (Path above = path; above.has_relative_path(); above = above.parent_path()) {
    if (is_credential_path(above.native())) return layout_.hide(path);
  }
  guard_by_name(path.native(), path.filename().native());
  if (contains(path.native() + "/", "/.git/")) {
    Path repository = path;
    while (repository.filename() != ".git") repository = repository.parent_path();
    return guard_repository(repository);
  }
  walk_folder(path, [&](const WalkEntry& entry) { return visit(entry, path); });
}

void Guards::guard_programs(const Path& folder) {
  walk_folder(folder, [&](const WalkEntry& entry) {
    if (entry.type != WalkEntry::Type::closed_folder && must_hide(entry)) layout_.hide(entry.path);
    return false;
  });
}

bool Guards::must_hide(const WalkEntry& entry) const {
  // The box could open up a closed folder of the user's, and what is in there is unknown.
  if (entry.type == WalkEntry::Type::socket || entry.type == WalkEntry::Type::closed_folder) return true;
  if (is_credential_path(entry.path)) return true;
  if (!is_dotenv_name(entry.name)) return false;
  const Path real = resolve_links(entry.path).real;
  return type_of(real) != file_type::directory &&  // which is a Python environment
         std::count(options_.named.begin(), options_.named.end(), real) == 0;
}

void Guards::guard_by_name(std::string_view path, std::string_view name) {
  if (is_obeyed(name)) layout_.protect(path);
  if (may_hold_credentials(name)) strip_credentials(path);
}

bool Guards::visit(const WalkEntry& entry, const Path& root) {
  if (!patterns_.empty() && entry.path != root.native()) {
    const auto matches = [&](const HidePattern& each) { return each.matches(entry.path, root.native()); };
    if (std::any_of(patterns_.begin(), patterns_.end(), matches)) {
      layout_.hide(entry.path);
      return false;
    }
    if (is_in_packages(entry.path.substr(root.native().size()))) return true;
  }
  if (must_hide(entry)) {
    if (entry.type != WalkEntry::Type::socket ||
        std::count(options_.named.begin(), options_.named.end(), entry.path) == 0) {
      layout_.hide(entry.path);
    }
    return false;
  }
  if (iequals(entry.name, ".git")) {
    guard_repository(entry.path);
    return false;
  }
  if (const auto repository = bare_repository_at(entry)) guard_git_folder(*repository, *repository);
  guard_by_name(entry.path, entry.name);
  return entry.type == WalkEntry::Type::folder && !holds_packages(entry.name) &&
         layout_.is_visible(entry.path);
}

void Guards::guard_repository(const Path& dot_git) {
  if (is_git_folder(dot_git)) return guard_git_folder(dot_git, dot_git.parent_path());
  layout_.protect(dot_git);
  const auto linked = linked_git_folder(dot_git);
  if (!linked) return;
  if (is_git_folder(*linked)) return guard_git_folder(*linked, dot_git.parent_path());
  layout_.protect(*linked);
}

void Guards::guard_git_folder(const Path& folder, const Path& work_tree) {
  // `commondir` would send git to another folder for its config and hooks.
  layout_.protect_file(folder / "commondir");
  const Path parent = resolve_links(folder).real.parent_path();
  const bool is_worktree =
      type_of(folder / "gitdir") != file_type::not_found && parent.filename() == "worktrees";
  const Path common = is_worktree ? parent.parent_path() : folder;

  std::vector<Path> configs{common / "config"};
  if (has_worktree_config(common)) configs.push_back(folder / "config.worktree");
  guard_hooks(common / "hooks");
  for (const auto& paths : {common_hook_paths_, guard_git_configs(configs)}) {
    for (const std::string& path : paths) {
      const Path hooks = expand_path(path, work_tree);
      const Path hooks_for_pushes = expand_path(path, folder);  // where git looks when it receives one
      guard_hooks(hooks);
      if (hooks_for_pushes != hooks) guard_hooks(hooks_for_pushes);
    }
  }

  if (is_worktree) layout_.protect(folder / "gitdir");
  for (const Path& worktree : entries_of(folder / "worktrees")) {
    // In the box the others seem to be gone, and git would prune them.
    const auto back =
        type_of(worktree / "gitdir") == file_type::regular ? read_file(worktree / "gitdir") : Error{};
    if (!back || !layout_.is_visible(resolve_links(worktree / trim(*back)).real)) layout_.protect(worktree);
    layout_.protect_file(worktree / "commondir");
    layout_.protect(worktree / "gitdir");
    if (configs.size() > 1) guard_git_configs({worktree / "config.worktree"});
    guard_submodules(worktree / "modules");
  }
  guard_submodules(folder / "modules");
}

void Guards::guard_git_settings(const GitSettings& settings) {
  const GitReferences common = settings.common_references();
  common_hook_paths_ = guard_git_configs(common.files);
  common_hook_paths_.insert(common_hook_paths_.end(), common.hook_paths.begin(), common.hook_paths.end());
  for (const std::string& path : common_hook_paths_) guard_hooks(expand_path(path, "/"));
  if (settings.top() != "/") guard_repository(settings.top() / ".git");
}

std::vector<std::string> Guards::guard_git_configs(std::vector<Path> files) {
  std::vector<std::string> hook_paths;
  std::set<Path> seen;
  while (!files.empty()) {
    // A link's includes start at its own folder.
    const Path file = resolve_links(files.back().parent_path()).real / files.back().filename();
    layout_.protect_file(files.back());
    files.pop_back();
    if (!seen.insert(file).second) continue;
    const auto [known, is_new] = references_.try_emplace(file);
    if (is_new) {
      strip_credentials(file);
      known->second = GitReferences::in_file(options_.git, file);
    }
    const GitReferences& references = known->second;
    files.insert(files.end(), references.files.begin(), references.files.end());
    hook_paths.insert(hook_paths.end(), references.hook_paths.begin(), references.hook_paths.end());
  }
  return hook_paths;
}

void Guards::guard_hooks(const Path& folder) {
  layout_.protect(folder);
  for (const Path& hook : entries_of(folder)) {
    if (type_of(hook) == file_type::symlink) layout_.protect(hook);
  }
}

void Guards::guard_submodules(const Path& folder) {
  if (type_of(folder) != file_type::directory) return;
  if (is_git_folder(folder) && folder.filename() != "modules") return guard_git_folder(folder, folder);
  for (const Path& entry : entries_of(folder)) guard_submodules(entry);
}

void Guards::strip_credentials(const Path& file) {
  const Path real = resolve_links(file).real;
  if (type_of(real) != file_type::regular || !layout_.is_visible(real)) return;
  const auto text = read_file(real);
  const std::string clean = text ? without_credentials(*text) : std::string();
  if (text && clean == *text) return;
  if (!text || options_.copies.empty()) return layout_.hide(real);
  const Path copy = options_.copies / to_hex(sha256(clean)).substr(0, 32);
  or_throw(make_private_folder(options_.copies));
  if (type_of(copy) == file_type::not_found) or_throw(write_atomically(copy, clean, world_readable));
  layout_.substitute(real, copy);
}

void Guards::guard_home() {
  const Path home = user_home();
  if (home.empty()) return;
  for (const char* path : obeyed_in_home) {
    if (type_of(home / path) != file_type::not_found) layout_.protect(home / path);
  }
  for (const char* path : settings_in_home) strip_credentials(home / path);
  for (const Path& entry : entries_of(home)) {
    if (type_of(entry) != file_type::symlink) continue;
    const std::string name = entry.filename();
    if (must_hide({entry.native(), name, WalkEntry::Type::link})) layout_.hide(entry);
    guard_by_name(entry.native(), name);
  }
  for (const Path& path : credential_paths_in(home)) {
    if (!resolve_links(path).links.empty()) layout_.hide(path);
    for (const Path& entry : entries_of(path)) {
      if (type_of(entry) == file_type::symlink && type_of(resolve_links(entry).real) == file_type::regular)
        layout_.hide(entry);
    }
  }
}

void Guards::guard_system() {
  for (const char* name : {"SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST"}) {
    const std::string address = environment_variable(name).value_or("");
    if (!contains(address, "/")) continue;
    const Path socket = resolve_links(split(address.substr(address.find('/')), ",;").front()).real;
    if (type_of(socket) == file_type::socket) layout_.hide(socket);
  }

  const Path etc = resolve_links("/etc").real;
  if (!layout_.is_visible(etc)) return;
  for (const char* name : {"gitconfig", "npmrc", "pip.conf", "environment"}) strip_credentials(etc / name);
  layout_.hide(etc / "keyweir");
  if (::geteuid() != 0) return;
  // Even with no capability, root reads what it owns, such as the password hashes and the host's keys.
  walk_folder(etc, [&](const WalkEntry& entry) {
    struct stat status {};
    if (entry.type == WalkEntry::Type::link || ::lstat(std::string(entry.path).c_str(), &status) != 0)
      return false;
    if ((status.st_mode & S_IROTH) != 0) return true;
    if (status.st_size > 0) layout_.hide(entry.path);
    return false;
  });
}

std::vector<Path> unprotected_settings(const BoxSpec& spec) {
  std::vector<Path> found;
  if (!spec.workspace) return found;
  const Layout layout(spec);
  walk_folder(*spec.workspace, [&](const WalkEntry& entry) {
    // Every repository that was there at the start has its `commondir` protected.
    if (const auto bare = bare_repository_at(entry); bare && layout.is_writable(*bare / "commondir"))
      found.emplace_back(entry.path);
    const bool is_repository = iequals(entry.name, ".git");
    if (!is_repository && !is_obeyed(entry.name))
      return entry.type == WalkEntry::Type::folder && !holds_packages(entry.name) &&
             layout.is_writable(entry.path);
    const Path path = entry.path;
    if (layout.is_writable(resolve_links(is_repository ? path / "config" : path).real)) found.push_back(path);
    return false;
  });
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace keyweir
