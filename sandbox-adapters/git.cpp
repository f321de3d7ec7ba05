#include "sandbox-adapters/git.hpp"

#include <fmt/core.h>

#include "base/host.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "sandbox-adapters/credentials.hpp"
#include "sandbox-adapters/git_masks.hpp"

namespace keyweir {
namespace {

// A box may have left a pipe there, which would never end.
std::string text_of_plain_file(const Path& file) {
  if (type_of(resolve_links(file).real) != std::filesystem::file_type::regular) return {};
  const auto text = read_file(file);
  return text ? *text : std::string();
}

// Those that hold in `folder`, or those of one file. git names a repository's files from its `top`.
std::vector<GitSetting> list_settings(const Path& git, const Path& folder, const Path& top,
                                      const std::optional<Path>& file) {
  Subprocess listing{.arguments = {git, "config", "--list", "-z", "--show-scope", "--show-origin"},
                     .folder = folder,
                     .environment = {"LC_ALL=C"},
                     .max_output_bytes = max_file_bytes};
  if (file) listing.arguments.insert(listing.arguments.end(), {"--no-includes", "--file", *file});
  const auto outcome = or_throw(run_subprocess(listing, SteadyClock::now() + std::chrono::seconds(30)));
  // Less comes from macOS's stub, where there is no git. A worktree whose repository is gone has no settings.
  constexpr int fatal_status = 128;
  if (outcome.status >= fatal_status && !contains(outcome.diagnostics.reveal(), "not a git repository")) {
    throw UserError(
        fmt::format("git cannot read its settings in {}, so its hooks cannot be protected; `git config "
                    "--list{}` says why",
                    printable(file.value_or(folder).native()), file ? " --file FILE" : ""));
  }
  std::vector<GitSetting> settings;
  const auto fields = split(outcome.output.reveal(), std::string_view("\0", 1));
  for (std::size_t i = 0; i + 2 < fields.size(); i += 3) {
    const std::string_view origin = fields[i + 1];
    const std::string_view entry = fields[i + 2];
    const std::size_t end = entry.find('\n');
    settings.push_back({std::string(fields[i]), top / origin.substr(origin.find(':') + 1),
                        std::string(entry.substr(0, end)),
                        std::string(end == std::string_view::npos ? "true" : entry.substr(end + 1))});
  }
  return settings;
}

void note_reference(const GitSetting& setting, GitReferences& references) {
  if (setting.value.empty()) return;
  if (setting.key.starts_with("include") && setting.key.ends_with(".path"))
    references.files.push_back(expand_path(setting.value, setting.file.parent_path()));
  if (setting.key == "core.hookspath") references.hook_paths.push_back(setting.value);
}

}  // namespace

std::optional<GitRemote> GitRemote::parse(std::string_view url) {
  const std::string plain = without_logins(trim(url));
  std::string_view rest = plain;
  const bool is_https = istarts_with(rest, "https://");
  const bool is_url = is_https || istarts_with(rest, "ssh://");
  if (!is_url && contains(rest, "://")) return std::nullopt;
  if (is_url) rest.remove_prefix(rest.find("://") + 3);
  const std::size_t end = rest.find(is_url ? '/' : ':');
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view authority = rest.substr(0, end);
  const auto place = HostPort::parse(authority.substr(authority.rfind('@') + 1), 443);
  // A name with no dot is an alias from ssh's config.
  if (!place || !contains(place->host.text(), ".")) return std::nullopt;

  rest.remove_prefix(end + 1);
  GitRemote remote;
  if (!is_https) remote.ssh_prefix = plain.substr(0, plain.size() - rest.size());
  remote.host = Origin{Scheme::https, place->host, is_https ? place->port : std::uint16_t{443}}.authority();
  while (rest.starts_with('/')) rest.remove_prefix(1);
  while (rest.ends_with('/')) rest.remove_suffix(1);
  if (rest.ends_with(".git")) rest.remove_suffix(4);
  if (rest.empty()) return std::nullopt;
  remote.repository = "/" + std::string(rest);
  return remote;
}

GitReferences GitReferences::in_file(const std::optional<Path>& git, const Path& file) {
  GitReferences references;
  const std::string text = to_lower(text_of_plain_file(file));
  if (!git || (!contains(text, "hookspath") && !contains(text, "[include"))) return references;
  for (const GitSetting& setting : list_settings(*git, "/", "/", file)) note_reference(setting, references);
  return references;
}

GitSettings::GitSettings(const std::optional<Path>& git, const Path& folder) : top_(folder) {
  if (!git) return;
  while (top_.has_relative_path() && type_of(top_ / ".git") == std::filesystem::file_type::not_found)
    top_ = top_.parent_path();
  settings_ = list_settings(*git, folder, top_, std::nullopt);
}

const GitSetting* GitSettings::last(std::string_view key) const {
  const auto found = std::find_if(settings_.rbegin(), settings_.rend(),
                                  [&](const GitSetting& each) { return each.key == key; });
  return found == settings_.rend() ? nullptr : &*found;
}

std::vector<GitRemote> GitSettings::remotes() const {
  std::vector<GitRemote> remotes;
  for (const GitSetting& setting : settings_) {
    if (!setting.key.starts_with("remote.") ||
        !(setting.key.ends_with(".url") || setting.key.ends_with(".pushurl")))
      continue;
    if (const auto remote = GitRemote::parse(setting.value))
      remotes.insert(setting.key == "remote.origin.url" ? remotes.begin() : remotes.end(), *remote);
  }
  return remotes;
}

GitReferences GitSettings::common_references() const {
  GitReferences references;
  for (const GitSetting& setting : settings_) {
    if (setting.scope == "local" || setting.scope == "worktree") continue;
    if (setting.scope != "command" &&
        std::count(references.files.begin(), references.files.end(), setting.file) == 0)
      references.files.push_back(setting.file);
    note_reference(setting, references);
  }
  return references;
}

std::map<std::string, std::string> GitSettings::home_files(const std::vector<Mount>& mounts) const {
  // A repository's own settings, or any that a box can write, could name any of the user's files.
  const GitSetting* ignore = last("core.excludesfile");
  const Path home = user_home();
  const Path list = ignore != nullptr && ignore->scope == "global" ? expand_path(ignore->value, "/")
                                                                   : home / ".config/git/ignore";
  const Layout writable = Layout::writable_part(mounts);
  const bool is_users_own =
      !home.empty() && !writable.is_writable(home) && !writable.can_influence(resolve_links(list));
  auto files = git_files_for_masks(mounts, top_, is_users_own ? text_of_plain_file(list) : "");
  // With these two, a new branch is pushed without writing .git/config.
  files[".config/git/config"] += "[push]\n\tdefault = current\n[branch]\n\tautoSetupMerge = false\n";
  return files;
}

bool has_worktree_config(const Path& git_folder) {
  return contains(to_lower(text_of_plain_file(git_folder / "config")), "worktreeconfig");
}

std::optional<Path> linked_git_folder(const Path& git_file) {
  constexpr std::string_view prefix = "gitdir:";
  const std::string text = text_of_plain_file(git_file);
  if (!text.starts_with(prefix)) return std::nullopt;
  return git_file.parent_path() / trim(std::string_view(text).substr(prefix.size()));
}

// Anyone can write a `.git` file that names the user's other repositories, so the repository must point back.
std::optional<Path> repository_elsewhere(const Path& workspace) {
  const auto linked = linked_git_folder(workspace / ".git");
  if (!linked) return std::nullopt;
  const Path folder = resolve_links(*linked).real;
  if (is_within(folder, workspace)) return std::nullopt;
  const auto leads_to = [&](std::string_view text, const Path& expected) {
    return resolve_links(folder / trim(text)).real == expected;
  };
  if (folder.parent_path().filename() == "worktrees" &&
      leads_to(text_of_plain_file(folder / "gitdir"), workspace / ".git")) {
    return folder.parent_path().parent_path();
  }
  const std::string config = text_of_plain_file(folder / "config");
  for (const std::string_view line : split(config, "\n")) {
    if (trim(line).starts_with("worktree =") && contains(folder.native(), "/modules/") &&
        leads_to(line.substr(line.find('=') + 1), workspace)) {
      return folder;
    }
  }
  return std::nullopt;
}

}  // namespace keyweir
