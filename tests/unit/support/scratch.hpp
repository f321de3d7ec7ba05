#pragma once

#include <filesystem>
#include <string_view>

// A new empty folder that is removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

// Keeps only PATH, and sets HOME. No test may find this machine's own credentials.
void enter_scratch_environment(const std::filesystem::path& home);
