#pragma once

#include <functional>
#include <optional>

#include "audit/record.hpp"
#include "control/status.hpp"
#include "proxy/snapshot.hpp"
#include "sandbox-adapters/adapter.hpp"

namespace keyweir {

namespace workspace {
class MirrorSet;
}

struct RunOptions {
  std::optional<Path> audit{};  // by default, a file of this process's own in the state folder
  // Asked several times a second, from another thread. The proxy takes up what it returns.
  std::function<std::optional<Setup>()> changed_setup{};
  // Called for each finished request, from the proxy's thread.
  std::function<void(const AuditRecord&)> on_record{};
  // For `approve`, `allow` and the console: the box's files, and its setup once they have edited those. It
  // may throw UserError, and is never called while `changed_setup` is.
  std::vector<BoxFiles> boxes{};
  std::function<Setup()> edited_setup{};
  bool is_learning = false;
  workspace::MirrorSet* mirrors = nullptr;  // started already, and followed from then on
};

// Starts a private proxy and the box, and returns the command's exit status once both have ended. It adds to
// `spec` (as a rule from `plan_box`) the proxy's and trust variables, the placeholders and their files. Call
// it before starting any thread that does not block signals. Throws UserError.
int run_in_box(const Setup& setup, BoxSpec spec, Adapter& adapter, const RunOptions& options);

}  // namespace keyweir
