#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "sandbox-adapters/workspace/files/content.hpp"
#include "sandbox-adapters/workspace/files/fields.hpp"

namespace keyweir::workspace {

// What the box has in place of a file of the host's.
enum class Given : std::uint8_t { whole, committed, generated, nothing };

struct SideRecord {
  FileStat stat;
  ContentId id{};

  bool operator==(const SideRecord&) const = default;
  FileVersion version() const { return {stat.kind, id, stat.mode}; }
  // For a file that has been read. One that changed just now could change again and keep its stat, so it is
  // recorded with a stat that fits nothing.
  static SideRecord of_read(FileStat stat, const FileVersion& version);
};

struct PathRecord {
  SideRecord host;
  SideRecord box;
  Given given = Given::whole;
  bool is_from_box = false;      // the box wrote this content, so it is no secret from the box
  bool is_under_review = false;  // the box has changed it under --review

  bool operator==(const PathRecord&) const = default;
};

// What the host and the box last agreed on, and named notes beside that. The file is a log, so that a
// process that shares the mirror reads only what is new. All calls are made under the mirror's lock.
class Baseline {
 public:
  using Folder = std::map<std::string, PathRecord, std::less<>>;

  explicit Baseline(Path file) : file_(std::move(file)) {}

  // Reads what other processes have saved. True if there was any.
  bool refresh();
  void save();  // throws UserError, and then tries again at the next call
  void clear();

  const PathRecord* find(std::string_view path) const;
  const Folder* children(const std::string& folder) const;
  void for_each(const std::function<void(const std::string&, const PathRecord&)>& visit) const;
  void put(std::string_view path, const PathRecord& record);
  void drop(std::string_view path);

  const TextMap& notes() const { return notes_; }
  std::string note(std::string_view name) const { return value_at(notes_, name); }
  void set_note(const std::string& name, const std::string& text);  // empty text removes it

 private:
  Folder& folder_of(std::string_view path);
  void erase(std::string_view path);
  std::size_t replay(std::string_view log);
  void compact();

  Path file_;
  Descriptor log_;
  std::uint64_t inode_ = 0;
  std::size_t log_bytes_ = 0;
  std::size_t compact_bytes_ = 0;  // the log's size when it was last written whole
  std::string unsaved_;
  std::unordered_map<std::string, Folder> folders_;
  TextMap notes_;
};

}  // namespace keyweir::workspace
