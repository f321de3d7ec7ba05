#include "audit/audit_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "audit/line_writer.hpp"
#include "base/crypto.hpp"
#include "base/log.hpp"

namespace keyweir {
namespace {

constexpr Duration write_interval{100};
constexpr Duration closing_timeout{2000};

// Of bytes that wait to be written.
constexpr std::size_t wake_bytes = std::size_t{256} << 10;
constexpr std::size_t unhealthy_bytes = std::size_t{8} << 20;
// Refusals go on while the log is unwritable. They must leave room for requests that were let through.
constexpr std::size_t most_bytes_for_refusals = std::size_t{16} << 20;
constexpr std::size_t most_bytes = std::size_t{32} << 20;

}  // namespace

struct AuditLog::State {
  State(const Path& name, AuditRotation by_size)
      : file(name), rotation(by_size), due_at(by_size.bytes), output(or_throw(LineWriter::open(name))) {}

  void run() {
    std::unique_lock lock(mutex);
    for (bool last = false; !last;) {
      changed.wait_for(lock, write_interval,
                       [&] { return closing || reopening || (!failing && queued.size() >= wake_bytes); });
      last = closing;
      if (batch.empty()) batch.swap(queued);
      batch += queued;
      queued.clear();
      const bool must_reopen = std::exchange(reopening, false);
      lock.unlock();
      // A log that was deleted to make room keeps that room for as long as it is open.
      if (must_reopen || is_displaced || (failing && file != "-" && output.is_deleted())) open_again();
      if (!batch.empty() && !is_displaced) rotate_if_full();
      if (failing || !batch.empty()) write_batch();
      lock.lock();
    }
    if (const auto lost = dropped + std::count(batch.begin(), batch.end(), '\n')) {
      log_line(fmt::format("records that never reached the audit log {}: {}", file.string(), lost));
    }
    closed = true;
    changed.notify_all();
  }

  void open_again() {
    if (file.has_parent_path())
      static_cast<void>(make_private_folder(file.parent_path()));  // it may be gone too
    auto opened = LineWriter::open(file);
    const bool was_displaced = std::exchange(is_displaced, !opened);
    if (opened) {
      output = *std::move(opened);
      due_at = rotation.bytes;
    } else if (!was_displaced) {
      log_line(opened.error().message + "; still writing to the old file");
    }
  }

  // A log that cannot be rotated grows on, since its records matter more than its size.
  void rotate_if_full() {
    if (rotation.bytes == 0 || file == "-" || output.size() < due_at) return;
    const auto moved = rotate(file, output.descriptor(), rotation.keep);
    if (moved) return open_again();
    log_line(fmt::format("the audit log {} is not rotated: {}", file.string(), moved.error().message));
    due_at = output.size() + rotation.bytes;
  }

  void write_batch() {
    const std::size_t before = batch.size();
    const auto written = is_displaced && output.is_deleted() ? Error{"it was deleted"} : output.write(batch);
    waiting_bytes -= before - batch.size();
    if (batch.empty() && batch.capacity() > 4 * wake_bytes) batch.shrink_to_fit();
    if (failing.exchange(!written) == !written) return;
    log_line(written
                 ? fmt::format("the audit log {} can be written again", file.string())
                 : fmt::format("cannot write the audit log {}: {}; refusing requests until it can be written",
                               file.string(), written.error().message));
  }

  const Path file;
  const std::string id_prefix = to_hex(random_bytes(6)) + "-";
  std::atomic<std::uint64_t> sequence{0};
  std::atomic<std::uint64_t> dropped{0};
  std::atomic<std::size_t> waiting_bytes{0};  // in `queued` and `batch`
  std::atomic<bool> failing{false};

  // The writing thread's own.
  AuditRotation rotation;
  std::uint64_t due_at;
  LineWriter output;
  bool is_displaced = false;  // `file` could not be opened again, which is tried until it can
  std::string batch;

  std::mutex mutex;
  std::condition_variable changed;
  std::string queued;
  bool reopening = false;
  bool closing = false;
  bool closed = false;
};

AuditLog::AuditLog(const Path& file, AuditRotation rotation)
    : state_(std::make_shared<State>(file, rotation)) {
  state_->write_batch();  // of no bytes, to learn before the first request whether the log can be written
  writer_ = std::thread([state = state_] { state->run(); });
}

AuditLog::~AuditLog() {
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->changed.notify_all();
  const bool closed = state_->changed.wait_for(lock, closing_timeout, [&] { return state_->closed; });
  lock.unlock();
  if (closed) {
    writer_.join();
  } else {
    writer_.detach();
  }
}

Path AuditLog::default_file(const Path& state) {
  const Path folder = state / "audit";
  or_throw(make_private_folder(folder));
  std::string time = format_time(WallClock::now());
  time.erase(time.find('.'));
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return folder / fmt::format("{}Z-{}.jsonl", time, to_hex(random_bytes(4)));
}

const Path& AuditLog::file() const { return state_->file; }

std::uint64_t AuditLog::next_sequence() {
  return state_->sequence.fetch_add(1, std::memory_order_relaxed) + 1;
}

void AuditLog::write(const AuditRecord& record) {
  thread_local std::string line;
  line.clear();
  append_json_line(line, record, state_->id_prefix);

  const std::lock_guard lock(state_->mutex);
  if (state_->waiting_bytes + line.size() > (record.allowed ? most_bytes : most_bytes_for_refusals)) {
    ++state_->dropped;
    return;
  }
  const std::size_t before = state_->queued.size();
  state_->queued += line;
  state_->waiting_bytes += line.size();
  if (before < wake_bytes && state_->queued.size() >= wake_bytes) state_->changed.notify_all();
}

bool AuditLog::healthy() const { return !state_->failing && state_->waiting_bytes < unhealthy_bytes; }

std::uint64_t AuditLog::dropped() const { return state_->dropped; }

void AuditLog::reopen() {
  const std::lock_guard lock(state_->mutex);
  state_->reopening = state_->file != "-";
  state_->changed.notify_all();
}

}  // namespace keyweir
