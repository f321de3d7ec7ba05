#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "sandbox-adapters/box_spec.hpp"

namespace keyweir {

// A process of its own that cleans up after a run, when this object is destroyed or its process is killed.
// All calls throw UserError.
class Janitor {
 public:
  Janitor();
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor();  // waits for it

  // In the order of their effect.
  void kill_if_we_are_killed(pid_t process);
  void run_at_end(const std::vector<std::string>& arguments);
  void remove_at_end(const Path& folder);
  // Holds a placeholder for each write-protected path that is missing, which lasts until the last run that
  // relies on it has ended.
  void reserve(std::vector<Mount>& mounts);

 private:
  void order(char kind, const std::vector<std::string>& words);

  pid_t id_ = 0;
  Descriptor orders_;
  std::vector<Descriptor> locks_;
};

}  // namespace keyweir
