#include "audit/audit_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "audit/chain/chain_writer.hpp"
#include "audit/retention.hpp"
#include "base/crypto/crypto.hpp"
#include "base/os/log.hpp"

namespace keyweir {
namespace {

constexpr Duration write_interval{100};
constexpr Duration sum_interval{800};
constexpr Duration closing_timeout{2000};

// Of bytes that wait to be written.
constexpr std::size_t wake_bytes = std::size_t{256} << 10;
constexpr std::size_t assured_backlog_bytes = std::size_t{64} << 10;
constexpr std::size_t most_backlog_bytes = std::size_t{8} << 20;
constexpr std::size_t most_bytes_of_all = std::size_t{64} << 20;

}  // namespace

struct AuditLog::State {
  State(const Path& name, AuditKey signer, AuditRotation by_size)
      : file(name),
        key(std::move(signer)),
        rotation(by_size),
        due_at(by_size.bytes),
        output(or_throw(LineWriter::open(name))) {}

  using Backlog = AuditQuota::Backlog;

  void run() {
    std::unique_lock lock(mutex);
    for (bool last = false; !last;) {
      changed.wait_for(lock, write_interval, [&] {
        return closing || reopening || is_flushing() || (!failing && queued.size() >= wake_bytes);
      });
      last = closing;
      if (auto next = std::exchange(next_key, std::nullopt)) key = *std::move(next);
      const bool must_reopen = std::exchange(reopening, false);
      const std::uint64_t flushes = begin_turn(lock);
      if (last) append_stop();
      // Nobody can read a log that was deleted, and it keeps its room for as long as it is open.
      const bool has_work = failing || !batch.empty();
      if (must_reopen || is_displaced || (has_work && file != "-" && output.is_deleted())) open_again();
      if (!batch.empty() && !is_displaced) rotate_if_full();
      if (has_work) write_batch();
      end_turn(lock, flushes);
    }
    if (const auto lost = std::count(batch.begin(), batch.end(), '\n') - 1; lost > 0) {
      log_line(fmt::format("records that never reached the audit log {}: {}", file.string(), lost));
    }
    closed = true;
    changed.notify_all();
  }

  // Takes up what is queued, and releases the lock. Returns the flushes that writing it will satisfy.
  std::uint64_t begin_turn(std::unique_lock<std::mutex>& lock) {
    const std::uint64_t flushes = flushes_asked;
    const std::size_t unwritten = batch.size();
    take_queued();
    const bool is_tapped = on_lines != nullptr;
    lock.unlock();
    if (is_tapped) on_lines(std::string_view(batch).substr(unwritten));
    return flushes;
  }

  void end_turn(std::unique_lock<std::mutex>& lock, std::uint64_t flushes) {
    lock.lock();
    if (flushes <= flushes_done) return;
    flushes_done = flushes;
    changed.notify_all();
  }

  bool has_room(const Backlog& backlog) const {
    const std::size_t own = backlog.waiting_bytes.load(std::memory_order_relaxed);
    return own < assured_backlog_bytes || (own < most_backlog_bytes && waiting_bytes < most_bytes_of_all);
  }

  // This and the next three are called with the mutex held.
  bool is_flushing() const { return flushes_done != flushes_asked; }

  void enqueue(std::string_view line, const std::shared_ptr<AuditQuota>& quota, bool is_allowed) {
    const std::size_t before = queued.size();
    queued += line;
    waiting_bytes += line.size();
    if (before < wake_bytes && queued.size() >= wake_bytes) changed.notify_all();
    if (!quota) return;
    Backlog& backlog = is_allowed ? quota->allowed_ : quota->refused_;
    if (backlog.queued_bytes == 0) queued_backlogs.emplace_back(quota, &backlog);
    backlog.queued_bytes += line.size();
    backlog.waiting_bytes.fetch_add(line.size(), std::memory_order_relaxed);
  }

  void enqueue_sums() {
    std::erase_if(summing, [this](const std::shared_ptr<AuditQuota>& quota) {
      if (!closing && !has_room(quota->refused_)) return false;
      std::string lines;
      quota->sums_.take([&](AuditRecord& record) {
        record.sequence = ++sequence;
        append_json_line(lines, record, id_prefix);
      });
      enqueue(lines, quota, false);
      return true;
    });
  }

  void take_queued() {
    if (const Deadline now = SteadyClock::now(); closing || is_flushing() || now >= sums_due) {
      sums_due = now + sum_interval;
      enqueue_sums();
    }
    if (batch.empty()) batch.swap(queued);
    batch += queued;
    queued.clear();
    for (const auto& backlog : queued_backlogs)
      batch_shares[backlog] += std::exchange(backlog->queued_bytes, 0);
    queued_backlogs.clear();
  }

  // It tells a log that is complete from one whose end is gone.
  void append_stop() {
    const std::size_t before = batch.size();
    append_json_line(batch, AuditEvent{"stop"}, id_prefix + std::to_string(++sequence));
    waiting_bytes += batch.size() - before;
  }

  void write_meanwhile() {
    ++progress;
    std::unique_lock lock(mutex);
    const std::uint64_t flushes = begin_turn(lock);
    if (!batch.empty() && !failing) write_batch();
    end_turn(lock, flushes);
  }

  void open_again() {
    if (file.has_parent_path())
      static_cast<void>(make_private_folder(file.parent_path()));  // it may be gone too
    auto opened = LineWriter::open(file);
    const bool was_displaced = std::exchange(is_displaced, !opened);
    if (opened) {
      output = *std::move(opened);
      chain.note_reopening();
      due_at = rotation.bytes;
    } else if (!was_displaced) {
      log_line(opened.error().message + "; still writing to the old file");
    }
  }

  // A log that cannot be rotated grows on, since its records matter more than its size.
  void rotate_if_full() {
    if (rotation.bytes == 0 || file == "-" || output.size() < due_at) return;
    const auto moved =
        rotate(file, output.descriptor(), rotation.keep, [this] { return retention.save_oldest(); });
    if (moved) return open_again();
    log_line(fmt::format("the audit log {} is not rotated: {}", file.string(), moved.error().message));
    due_at = output.size() + rotation.bytes;
  }

  void write_batch() {
    const std::size_t before = batch.size();
    const auto written =
        is_displaced && output.is_deleted() ? Error{"it was deleted"} : chain.write(output, batch, progress);
    waiting_bytes -= before - batch.size();
    if (batch.empty()) {
      for (const auto& [backlog, bytes] : std::exchange(batch_shares, {})) backlog->waiting_bytes -= bytes;
    }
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
  std::atomic<std::uint64_t> progress{0};
  std::atomic<bool> failing{false};

  // The writing thread's own.
  AuditKey key;
  AuditRotation rotation;
  std::uint64_t due_at;
  LineWriter output;
  ChainWriter chain{file, id_prefix.substr(0, id_prefix.size() - 1), key};
  bool is_displaced = false;  // `file` could not be opened again, which is tried until it can
  std::string batch;
  std::map<std::shared_ptr<Backlog>, std::size_t> batch_shares;
  Retention retention{file, rotation, key, [this] { write_meanwhile(); }};
  Deadline sums_due{};

  std::mutex mutex;
  std::condition_variable changed;
  std::string queued;
  std::vector<std::shared_ptr<Backlog>> queued_backlogs;
  std::vector<std::shared_ptr<AuditQuota>> summing;
  std::function<void(std::string_view)> on_lines;
  std::optional<AuditKey> next_key;
  std::uint64_t flushes_asked = 0;
  std::uint64_t flushes_done = 0;
  bool reopening = false;
  bool closing = false;
  bool closed = false;
};

AuditLog::AuditLog(const Path& file, AuditKey key, AuditRotation rotation)
    : state_(std::make_shared<State>(file, std::move(key), rotation)) {
  state_->write_batch();  // of no bytes, to learn before the first request whether the log can be written
  writer_ = std::thread([state = state_] { state->run(); });
}

AuditLog::~AuditLog() {
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->changed.notify_all();
  bool closed = false;
  for (std::uint64_t seen = UINT64_MAX; !closed && std::exchange(seen, state_->progress) != state_->progress;)
    closed = state_->changed.wait_for(lock, closing_timeout, [&] { return state_->closed; });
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

const std::string& AuditLog::id_prefix() const { return state_->id_prefix; }

std::uint64_t AuditLog::next_sequence() {
  return state_->sequence.fetch_add(1, std::memory_order_relaxed) + 1;
}

std::uint64_t AuditLog::last_sequence() const { return state_->sequence; }

void AuditLog::write(const AuditRecord& record, const std::shared_ptr<AuditQuota>& quota) {
  if (quota && !record.allowed) {
    const std::lock_guard lock(state_->mutex);
    const bool is_behind = !state_->has_room(quota->refused_);
    if (is_behind || !quota->count_refusal(SteadyClock::now())) {
      if (is_behind || state_->failing) ++state_->dropped;
      if (record.event == AuditRecord::Event::open) return;
      if (quota->sums_.empty()) state_->summing.push_back(quota);
      return quota->sums_.add(record);
    }
  }
  thread_local std::string line;
  line.clear();
  append_json_line(line, record, state_->id_prefix);
  const std::lock_guard lock(state_->mutex);
  state_->enqueue(line, quota, record.allowed);
}

void AuditLog::write(const AuditEvent& event) {
  std::string line;
  append_json_line(line, event, state_->id_prefix + std::to_string(next_sequence()));
  const std::lock_guard lock(state_->mutex);
  state_->enqueue(line, nullptr, true);
}

bool AuditLog::flush() {
  std::unique_lock lock(state_->mutex);
  const std::uint64_t own = ++state_->flushes_asked;
  state_->changed.notify_all();
  return state_->changed.wait_for(lock, closing_timeout, [&] { return state_->flushes_done >= own; }) &&
         healthy();
}

void AuditLog::tap(std::function<void(std::string_view lines)> on_lines) {
  const std::lock_guard lock(state_->mutex);
  state_->on_lines = std::move(on_lines);
}

bool AuditLog::healthy() const { return !state_->failing; }

bool AuditLog::has_room(const AuditQuota& quota) const { return state_->has_room(quota.allowed_); }

std::uint64_t AuditLog::dropped() const { return state_->dropped; }

void AuditLog::use_key(AuditKey key) {
  const std::lock_guard lock(state_->mutex);
  state_->next_key = std::move(key);
}

void AuditLog::reopen() {
  const std::lock_guard lock(state_->mutex);
  state_->reopening = state_->file != "-";
  state_->changed.notify_all();
}

}  // namespace keyweir
