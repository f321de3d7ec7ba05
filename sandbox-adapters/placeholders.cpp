#include "sandbox-adapters/placeholders.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "base/crypto.hpp"
#include "base/text.hpp"
#include "sandbox-adapters/paths.hpp"

namespace keyweir {
namespace {

// A placeholder is known by its time, which changes as soon as anybody puts something in it.
constexpr timespec placeholder_time{946684800, 0};
constexpr std::array placeholder_times{placeholder_time, placeholder_time};

Descriptor open_placeholder(const Path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

bool is_placeholder(const struct stat& status) {
  return status.st_mtime == placeholder_time.tv_sec && (S_ISDIR(status.st_mode) || status.st_size <= 3);
}

// Folders, since git takes no notice of an empty one. But git fails unless its own files are files.
bool make_placeholder(const Path& path, bool is_file) {
  if (!is_file) {
    return ::mkdir(path.c_str(), 0777) == 0 &&
           ::utimensat(AT_FDCWD, path.c_str(), placeholder_times.data(), AT_SYMLINK_NOFOLLOW) == 0;
  }
  const Path draft = path.native() + "." + to_hex(random_bytes(6));
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) return false;
  const bool is_made = write_all(file.get(), path.filename() == "commondir" ? "./\n" : "") &&
                       ::futimens(file.get(), placeholder_times.data()) == 0 &&
                       ::rename(draft.c_str(), path.c_str()) == 0;
  if (!is_made) ::unlink(draft.c_str());
  return is_made;
}

}  // namespace

bool is_vacant(const Path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) != 0 || is_placeholder(status);
}

// Each run holds a shared lock on a placeholder, since removing it would end the mounts of the others.
std::optional<Descriptor> hold_place(const Mount& mount, const std::function<void()>& before_holding) {
  const Path& path = mount.path;
  const std::string what = printable(path.native()) + ": cannot keep the box from creating it";
  for (int attempt = 0; attempt < 500; ++attempt) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) {
      before_holding();
      if (make_placeholder(path, mount.is_file) || errno == EEXIST) continue;
      const Error error = system_error(what);
      const bool box_cannot_either =
          errno == EROFS || (errno == EACCES && ::stat(path.parent_path().c_str(), &status) == 0 &&
                             status.st_uid != ::geteuid());
      if (box_cannot_either) return std::nullopt;
      throw UserError(error.message);
    }
    // An empty folder may be another run's placeholder, a moment before it gets its time.
    if (!is_placeholder(status) && !(S_ISDIR(status.st_mode) && entries_of(path).empty()))
      return Descriptor();
    before_holding();
    Descriptor lock = open_placeholder(path);
    const bool is_busy = ::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat locked {};
    if (!is_busy && ::fstat(lock.get(), &locked) == 0 && ::lstat(path.c_str(), &status) == 0 &&
        locked.st_ino == status.st_ino) {
      return lock;
    }
    std::this_thread::sleep_for(Duration(2));
  }
  throw UserError(what + ": it cannot be locked");
}

bool release_placeholder(const Path& path) {
  const Descriptor file = open_placeholder(path);
  if (!file) return true;
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  struct stat status {};
  if (::fstat(file.get(), &status) == 0 && status.st_nlink > 0 && is_placeholder(status))
    std::remove(path.c_str());
  return true;
}

}  // namespace keyweir
