#include <openssl/crypto.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <deque>
#include <string>
#include <utility>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "cli/command.hpp"

#ifdef __APPLE__
extern char** environ;
#endif

namespace {

// Neither a core file nor another process of the same user may read the secrets in our memory.
void keep_memory_private() {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)  // the leak checker has to trace the process
  prctl(PR_SET_DUMPABLE, 0);
#endif
}

// macOS shows any process of the same user the environment that we were started with, even from inside srt's
// sandbox. It reads those bytes where they first were, so the variables move to the heap.
void hide_environment() {
  static auto* const copies = new std::deque<std::string>;  // never destroyed, as `environ` never is
  for (char** variable = environ; *variable != nullptr; ++variable) {
    char* original = std::exchange(*variable, copies->emplace_back(*variable).data());
    OPENSSL_cleanse(original, std::strlen(original));
  }
}

}  // namespace

int main(int argc, char** argv) {
  keep_memory_private();
  hide_environment();
  // A thread that reads roots or asks a store may still be in OpenSSL when the process ends.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  // A closed socket or a file past its size limit is an error from write, to be handled there.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return keyweir::Command::run(argc, argv);
}
