// usage: fuzz_replay TARGET
// Checks each of a target's seeds, and that it has the outcome under which it is listed.

#include <fmt/core.h>

#include "support/scratch.hpp"
#include "tests/fuzz/fuzz.hpp"

int main(int argc, char** argv) try {
  const ScratchFolder home;
  enter_scratch_environment(home.path());
  const std::string_view name = argc == 2 ? argv[1] : "";
  const fuzz::Check check = fuzz::find_check(name);
  int status = 0;
  for (const fuzz::Seed& seed : fuzz::load_seeds(name).seeds) {
    try {
      fuzz::require_same(check(seed.input), seed.outcome, "the outcome is the listed one");
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}: {}\n", seed.location, error.what());
      status = 1;
    }
  }
  return status;
} catch (const keyweir::UserError& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
