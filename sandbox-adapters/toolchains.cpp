#include "sandbox-adapters/toolchains.hpp"

#include <set>

#include "base/text.hpp"

namespace keyweir {
namespace {

using FileType = std::filesystem::file_type;

// clang-format off
constexpr std::array system_folders{
    "/usr", "/bin", "/sbin", "/etc", "/opt", "/nix/store",
#ifdef __APPLE__
    "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple",
    "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Preferences",
    "/Applications/Xcode.app", "/var/db/timezone", "/var/db/dyld", "/var/select",
#else
    "/lib", "/lib32", "/lib64", "/libx32", "/gnu/store", "/sys/devices/system/cpu",
#endif
};

// What programs need from beside their `bin` or `shims`. The rest there may be credentials, as in ~/.cargo.
constexpr std::array toolchain_parts{"lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg", "versions",
                                     "version", "installs", "plugins", "tools", "pyenv.d", "rbenv.d"};
// clang-format on

// A prefix with one of these holds a toolchain and nothing else: conda, a JDK, Go.
constexpr std::array whole_toolchain_marks{"conda-meta", "lib/modules", "pkg/tool"};

const std::map<std::string, std::string> version_managers{{"RUSTUP_HOME", "~/.rustup"},
                                                          {"PYENV_ROOT", "~/.pyenv"},
                                                          {"RBENV_ROOT", "~/.rbenv"},
                                                          {"ASDF_DATA_DIR", "~/.asdf"},
                                                          {"VOLTA_HOME", "~/.volta"}};

class Toolchains {
 public:
  explicit Toolchains(Layout& layout) : layout_(layout) {}

  // Whether the box sees it afterwards.
  bool show(const Path& path) {
    const Resolved resolved = resolve_links(path);
    if (type_of(resolved.real) == FileType::not_found || layout_.can_influence(resolved) ||
        is_shared_folder(resolved.real)) {
      return false;
    }
    layout_.show(resolved, Mount::Kind::system);
    return true;
  }

  void add_folder(const Path& named) {
    const Path folder = resolve_links(named).real;
    const bool was_visible = layout_.is_visible(folder);
    if (!show(named) || was_visible) return;
    folders_.push_back(folder);
    if (folder.filename() == "bin" || folder.filename() == "shims") add_prefix(folder.parent_path());
    for (const Path& entry : entries_of(folder)) {
      if (type_of(entry) == FileType::symlink) add_program(entry);
    }
  }

  void add_program(const Path& named) {
    const Resolved program = resolve_links(named);
    if (type_of(program.real) != FileType::regular || ::access(program.real.c_str(), X_OK) != 0 ||
        layout_.can_influence(program)) {
      return;
    }
    if (!layout_.is_visible(program.real)) {
      const std::string& text = program.real.native();
      constexpr std::string_view modules = "/node_modules/";
      if (contains(text, modules)) show(text.substr(0, text.find(modules) + modules.size()));
      if (program.real.parent_path().filename() == "bin") add_folder(program.real.parent_path());
    }
    layout_.show(program, Mount::Kind::system);
  }

  std::vector<Path> folders() const { return folders_; }

 private:
  bool is_shared_folder(const Path& path) const {
    return is_within(home_, path) || path == "/" || path == "/tmp" || path == "/private/tmp" ||
           path == "/run";
  }

  void add_prefix(const Path& prefix) {
    if (is_shared_folder(prefix)) return;
    if (prefix.filename() == ".local") {  // whose `share` holds every program's data
      show(prefix / "lib");
      show(prefix / "share/uv/python");
      return;
    }
    for (const char* mark : whole_toolchain_marks) {
      if (type_of(prefix / mark) != FileType::not_found && show(prefix)) return;
    }
    for (const char* part : toolchain_parts) show(prefix / part);
  }

  Layout& layout_;
  Path home_ = user_home();
  std::vector<Path> folders_;
};

}  // namespace

std::vector<Path> show_system(Layout& layout, const std::string& command) {
  for (const char* folder : system_folders) {
    const Resolved resolved = resolve_links(folder);
    if (type_of(resolved.real) != FileType::not_found) layout.show(resolved, Mount::Kind::system);
  }
  Toolchains toolchains(layout);
  for (const Path& folder : program_folders()) {
    toolchains.add_folder(folder);
    if (!contains(command, "/")) toolchains.add_program(folder / command);
  }
  if (command.starts_with('/')) toolchains.add_program(command);
  if (const Variables managers = toolchain_variables(); managers.contains("RUSTUP_HOME")) {
    for (const char* part : {"toolchains", "settings.toml"})
      toolchains.show(Path(managers.at("RUSTUP_HOME")) / part);
  }
  return toolchains.folders();
}

Variables toolchain_variables() {
  Variables variables;
  const Path home = user_home();
  for (const auto& [name, usual] : version_managers) {
    const Path folder = environment_variable(name.c_str()).value_or(home / usual.substr(2));
    if (folder.is_absolute() && type_of(folder) != FileType::not_found) variables[name] = folder;
  }
  return variables;
}

}  // namespace keyweir
