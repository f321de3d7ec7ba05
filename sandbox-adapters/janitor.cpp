#include "sandbox-adapters/janitor.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/crypto.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "sandbox-adapters/layout.hpp"
#include "sandbox-adapters/streams.hpp"

namespace keyweir {
namespace {

constexpr char order_kill = 'k';
constexpr char order_run = 'r';
constexpr char order_remove = 'd';
constexpr char order_release = 'p';
constexpr char order_finish = 'f';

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

// False if a run still holds it.
bool release_placeholder(const Path& path) {
  const Descriptor file = open_placeholder(path);
  if (!file) return true;
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  struct stat status {};
  if (::fstat(file.get(), &status) == 0 && status.st_nlink > 0 && is_placeholder(status))
    std::remove(path.c_str());
  return true;
}

void kill_and_await(pid_t process) {
  ::kill(-process, SIGKILL);
  ::kill(process, SIGKILL);
  for (int i = 0; i < 200 && ::kill(process, 0) == 0; ++i) std::this_thread::sleep_for(Duration(10));
}

// An order is a line: its kind, and its words percent-encoded.
void clean_up(std::string_view orders) {
  std::multimap<char, std::vector<std::string>> parsed;
  for (const std::string_view line : split(orders.substr(0, orders.rfind('\n') + 1), "\n")) {
    if (line.empty()) continue;
    const auto words = split(line, " ");
    auto& decoded = parsed.emplace(line.front(), std::vector<std::string>())->second;
    std::transform(words.begin() + 1, words.end(), std::back_inserter(decoded), percent_decode);
  }
  const auto each = [&](char kind, const auto& work) {
    for (auto [at, end] = parsed.equal_range(kind); at != end; ++at) work(at->second);
  };
  const bool was_killed = !parsed.contains(order_finish);
  if (was_killed) each(order_kill, [](const auto& words) { kill_and_await(std::stoi(words.at(0))); });
  each(order_run, [](const auto& words) {
    static_cast<void>(run_subprocess({words}, SteadyClock::now() + std::chrono::minutes(1)));
  });

  each(order_remove, [](const auto& words) {
    std::error_code nobody_to_tell;
    std::filesystem::remove_all(words.at(0), nobody_to_tell);
  });
  // A dying run closes its end of the orders before its locks. Locks that outlast this wait are another
  // run's.
  const Deadline patience = SteadyClock::now() + std::chrono::seconds(was_killed ? 10 : 0);
  each(order_release, [&](const auto& words) {
    while (!release_placeholder(words.at(0)) && SteadyClock::now() < patience)
      std::this_thread::sleep_for(Duration(20));
  });
}

[[noreturn]] void be_janitor(int orders) {
  ::setsid();
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::dup2(orders, STDIN_FILENO);
  const int nowhere = ::open("/dev/null", O_WRONLY);
  ::dup2(nowhere, STDOUT_FILENO);
  ::dup2(nowhere, STDERR_FILENO);
  close_descriptors_from(3);
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = ::read(STDIN_FILENO, block.data(), block.size())) > 0;)
    text.append(block.data(), count);
  try {
    clean_up(text);
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

}  // namespace

Path runs_folder() {
  const auto runtime = environment_variable("XDG_RUNTIME_DIR");
  const bool is_usable =
      runtime && runtime->starts_with('/') && runtime->size() < 48 && ::access(runtime->c_str(), W_OK) == 0;
  return resolve_links(is_usable ? *runtime : "/tmp").real / fmt::format("keyweir-{}", ::geteuid());
}

void make_runs_folder() {
  const Path folder = runs_folder();
  or_throw(make_private_folder(folder));
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid() ||
      (status.st_mode & 077) != 0) {
    throw UserError(folder.native() + " is not a folder of yours alone; remove it, or set XDG_RUNTIME_DIR");
  }
}

bool is_vacant(const Path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) != 0 || is_placeholder(status);
}

Janitor::Janitor() {
  PipeEnds pipe = make_pipe();
  id_ = ::fork();
  if (id_ < 0) throw UserError(system_error("cannot start a process").message);
  if (id_ == 0) be_janitor(pipe.reading.get());
  orders_ = std::move(pipe.writing);
}

Janitor::~Janitor() {
  locks_.clear();
  static_cast<void>(write_all(orders_.get(), std::string{order_finish, '\n'}));
  orders_ = {};
  while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Janitor::order(char kind, const std::vector<std::string>& words) {
  std::string line{kind};
  for (const std::string& word : words) line += " " + percent_encode(word);
  or_throw(write_all(orders_.get(), line + "\n"));
}

void Janitor::kill_if_we_are_killed(pid_t process) { order(order_kill, {std::to_string(process)}); }
void Janitor::run_at_end(const std::vector<std::string>& arguments) { order(order_run, arguments); }
void Janitor::remove_at_end(const Path& folder) { order(order_remove, {folder}); }

void Janitor::reserve(std::vector<Mount>& mounts) {
  std::erase_if(mounts, [this](const Mount& mount) {
    return mount.kind == Mount::Kind::write_protected && !reserve(mount);
  });
}

// Each run holds a shared lock on a placeholder, since removing it would end the mounts of the others.
bool Janitor::reserve(const Mount& mount) {
  const Path& path = mount.path;
  const std::string what = printable(path.native()) + ": cannot keep the box from creating it";
  for (int attempt = 0; attempt < 500; ++attempt) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) {
      order(order_release, {path});
      if (make_placeholder(path, mount.is_file) || errno == EEXIST) continue;
      const Error error = system_error(what);
      const bool box_cannot_either =
          errno == EROFS || (errno == EACCES && ::stat(path.parent_path().c_str(), &status) == 0 &&
                             status.st_uid != ::geteuid());
      if (box_cannot_either) return false;
      throw UserError(error.message);
    }
    // An empty folder may be another run's placeholder, a moment before it gets its time.
    if (!is_placeholder(status) && !(S_ISDIR(status.st_mode) && entries_of(path).empty())) return true;
    order(order_release, {path});
    Descriptor lock = open_placeholder(path);
    const bool is_busy = ::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat locked {};
    if (!is_busy && ::fstat(lock.get(), &locked) == 0 && ::lstat(path.c_str(), &status) == 0 &&
        locked.st_ino == status.st_ino) {
      locks_.push_back(std::move(lock));
      return true;
    }
    std::this_thread::sleep_for(Duration(2));
  }
  throw UserError(what + ": it cannot be locked");
}

}  // namespace keyweir
