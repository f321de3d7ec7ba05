#include "sandbox-adapters/workspace/baseline.hpp"

#include <fcntl.h>

#include <cstring>
#include <utility>

// The file is its heading and then entries: a tag, the sizes of a name and a value, and those two. A record's
// value is its bytes in memory, which is sound because a baseline never outlives its mirror's inodes.
namespace keyweir::workspace {
namespace {

constexpr std::string_view baseline_heading = "keyweir baseline 1\n";
constexpr char tag_record = 'R';
constexpr char tag_note = 'N';
constexpr char tag_end_of_whole = 'W';

using EntrySizes = std::array<std::uint32_t, 2>;
static_assert(std::is_trivially_copyable_v<PathRecord> && sizeof(PathRecord) == 136,
              "a new format needs a new heading");

void append_entry(std::string& log, char tag, std::string_view name, std::string_view value) {
  const EntrySizes sizes{static_cast<std::uint32_t>(name.size()), static_cast<std::uint32_t>(value.size())};
  log += tag;
  log.append(reinterpret_cast<const char*>(sizes.data()), sizeof sizes).append(name).append(value);
}

std::string_view bytes_of(const PathRecord& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

}  // namespace

SideRecord SideRecord::of_read(FileStat stat, const FileVersion& version) {
  constexpr Duration longest_tick{20};
  if (stat.changed != 0 && stat.age() < longest_tick) stat.changed = 0;
  return {stat, version.id};
}

bool Baseline::refresh() {
  const FileStat now = FileStat::at(AT_FDCWD, file_);
  if (now.inode == inode_ && static_cast<std::size_t>(now.size) == log_bytes_) return false;
  if (now.inode != inode_) {
    *this = Baseline(file_);
    if (!now.exists()) return true;
    log_ = Descriptor(::open(file_.c_str(), O_RDWR | O_CLOEXEC));
    inode_ = now.inode;
  }
  std::string log(static_cast<std::size_t>(now.size) - std::min<std::size_t>(log_bytes_, now.size), '\0');
  if (::pread(log_.get(), log.data(), log.size(), static_cast<off_t>(log_bytes_)) != std::ssize(log))
    fail_with_errno("cannot read " + printable(file_.native()));
  std::string_view entries = log;
  if (log_bytes_ == 0) {
    if (!entries.starts_with(baseline_heading)) return true;  // it counts as missing, and is written anew
    entries.remove_prefix(baseline_heading.size());
    log_bytes_ = baseline_heading.size();
  }
  const std::size_t used = replay(entries);
  log_bytes_ += used;
  // A process that was killed may have left half an entry.
  if (used < entries.size() && ::ftruncate(log_.get(), static_cast<off_t>(log_bytes_)) != 0)
    fail_with_errno("cannot write " + printable(file_.native()));
  replay(unsaved_);
  return true;
}

std::size_t Baseline::replay(std::string_view log) {
  constexpr std::size_t head = 1 + sizeof(EntrySizes);
  std::size_t at = 0;
  std::string_view last_folder;
  Folder* folder = nullptr;
  while (log.size() - at >= head) {
    EntrySizes sizes{};
    std::memcpy(sizes.data(), log.data() + at + 1, sizeof sizes);
    const std::size_t length = head + sizes[0] + sizes[1];
    if (length > log.size() - at) break;
    const std::string_view name = log.substr(at + head, sizes[0]);
    const std::string_view value = log.substr(at + head + sizes[0], sizes[1]);
    if (log[at] == tag_record && value.size() == sizeof(PathRecord)) {
      if (folder == nullptr || parent_of(name) != last_folder) folder = &folder_of(name);
      last_folder = parent_of(name);
      PathRecord& record = folder->try_emplace(folder->end(), std::string(name_of(name)))->second;
      std::memcpy(&record, value.data(), sizeof record);
    } else if (log[at] == tag_record && value.empty()) {
      erase(name);
      folder = nullptr;
    } else if (log[at] == tag_note) {
      set_or_erase(notes_, std::string(name), std::string(value));
    } else if (log[at] == tag_end_of_whole) {
      compact_bytes_ = at;
    } else {
      break;
    }
    at += length;
  }
  return at;
}

void Baseline::save() {
  constexpr std::size_t slack = std::size_t{256} << 10;
  if (unsaved_.empty()) return;
  if (log_bytes_ == 0 || log_bytes_ + unsaved_.size() > compact_bytes_ + compact_bytes_ / 2 + slack)
    return compact();
  if (::lseek(log_.get(), static_cast<off_t>(log_bytes_), SEEK_SET) < 0 || !write_all(log_.get(), unsaved_))
    fail_with_errno("cannot write " + printable(file_.native()));
  log_bytes_ += std::exchange(unsaved_, {}).size();
}

void Baseline::compact() {
  std::string log(baseline_heading);
  for_each([&](const std::string& path, const PathRecord& record) {
    append_entry(log, tag_record, path, bytes_of(record));
  });
  for (const auto& [name, text] : notes_) append_entry(log, tag_note, name, text);
  append_entry(log, tag_end_of_whole, {}, {});
  Tree::trusted(file_.parent_path()).write(file_.filename().native(), log, owner_only);
  log_ = Descriptor(::open(file_.c_str(), O_RDWR | O_CLOEXEC));
  inode_ = FileStat::of(log_.get()).inode;
  log_bytes_ = compact_bytes_ = log.size();
  unsaved_ = {};
}

void Baseline::clear() {
  ::unlink(file_.c_str());
  *this = Baseline(file_);
}

Baseline::Folder& Baseline::folder_of(std::string_view path) {
  return folders_[std::string(parent_of(path))];
}

const Baseline::Folder* Baseline::children(const std::string& folder) const {
  const auto found = folders_.find(folder);
  return found == folders_.end() ? nullptr : &found->second;
}

const PathRecord* Baseline::find(std::string_view path) const {
  const Folder* folder = children(std::string(parent_of(path)));
  if (folder == nullptr) return nullptr;
  const auto found = folder->find(name_of(path));
  return found == folder->end() ? nullptr : &found->second;
}

void Baseline::for_each(const std::function<void(const std::string&, const PathRecord&)>& visit) const {
  for (const auto& [folder, records] : folders_) {
    std::string path = folder.empty() ? folder : folder + '/';
    const std::size_t length = path.size();
    for (const auto& [name, record] : records) visit(path.replace(length, std::string::npos, name), record);
  }
}

void Baseline::put(std::string_view path, const PathRecord& record) {
  const auto [known, is_new] = folder_of(path).try_emplace(std::string(name_of(path)), record);
  if (!is_new && known->second == record) return;
  known->second = record;
  append_entry(unsaved_, tag_record, path, bytes_of(record));
}

void Baseline::erase(std::string_view path) {
  Folder& folder = folder_of(path);
  folder.erase(std::string(name_of(path)));
  if (folder.empty()) folders_.erase(std::string(parent_of(path)));
}

void Baseline::drop(std::string_view path) {
  if (find(path) == nullptr) return;
  erase(path);
  append_entry(unsaved_, tag_record, path, {});
}

void Baseline::set_note(const std::string& name, const std::string& text) {
  if (note(name) == text) return;
  set_or_erase(notes_, name, text);
  append_entry(unsaved_, tag_note, name, text);
}

}  // namespace keyweir::workspace
