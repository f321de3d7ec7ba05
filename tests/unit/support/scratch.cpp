#include "support/scratch.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "keyweir-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a scratch folder");
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path ScratchFolder::write(std::string_view name, std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

void enter_scratch_environment(const std::filesystem::path& home) {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    names.emplace_back(*entry, std::string_view(*entry).find('='));
  }
  for (const std::string& name : names) {
    if (name != "PATH") unsetenv(name.c_str());
  }
  setenv("HOME", home.c_str(), 1);
}
