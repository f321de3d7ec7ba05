#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <csignal>

#include "support/scratch.hpp"

int main(int argc, char** argv) {
  const ScratchFolder home;
  enter_scratch_environment(home.path());
  std::signal(SIGPIPE, SIG_IGN);
  return Catch::Session().run(argc, argv);
}
