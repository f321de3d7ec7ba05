#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "audit/chain/keys.hpp"
#include "audit/event.hpp"
#include "audit/quota.hpp"
#include "audit/record.hpp"
#include "audit/rotation.hpp"
#include "base/os/files.hpp"

namespace keyweir {

// Writes and signs records from a thread of its own, each within a second. Safe to share between threads; no
// call waits for the disk, but for `flush`, the constructor and the destructor.
class AuditLog {
 public:
  // Appends to `file`; `-` is stdout. Throws UserError if it cannot be opened.
  AuditLog(const Path& file, AuditKey key, AuditRotation rotation = {});
  AuditLog(const AuditLog&) = delete;
  AuditLog& operator=(const AuditLog&) = delete;
  ~AuditLog();  // writes what is left and a `stop` event, for as long as that makes progress

  // A new name for this process's own log in the state folder. Makes its folder, or throws UserError.
  static Path default_file(const Path& state);

  const std::string& id_prefix() const;  // of every `id` that this process writes
  std::uint64_t next_sequence();
  std::uint64_t last_sequence() const;
  // An allowed request's record always has its place, which `has_room` promised before anything was sent. A
  // refusal past the box's quota is counted in a sum.
  void write(const AuditRecord& record, const std::shared_ptr<AuditQuota>& quota = nullptr);
  void write(const AuditEvent& event);
  // Waits until all that came before it is in the file. False if that failed, or took over two seconds.
  bool flush();
  // Set once. It sees all later lines, whole, on the log's thread, also while the file cannot be written.
  void tap(std::function<void(std::string_view lines)> on_lines);

  // False while records cannot be written. Requests are then refused.
  bool healthy() const;
  // False while too many records of this box's allowed requests wait to be written.
  bool has_room(const AuditQuota& quota) const;
  // The `open` records that were left out because their box was past its quota.
  std::uint64_t dropped() const;

  // Opens the file again by its name, after a tool has rotated it.
  void reopen();
  // Signs with this key from the next turn of writing on.
  void use_key(AuditKey key);

 private:
  struct State;
  std::shared_ptr<State> state_;  // the thread may outlive this object, if a write never returns
  std::thread writer_;
};

}  // namespace keyweir
