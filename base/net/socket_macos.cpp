#include <fcntl.h>

#include "base/net/socket.hpp"

namespace keyweir {
namespace {

Descriptor prepared(int fd) {
  if (fd >= 0) {
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    ::fcntl(fd, F_SETFL, O_NONBLOCK);
  }
  return Descriptor(fd);
}

}  // namespace

Descriptor open_socket(int family, int type) { return prepared(::socket(family, type, 0)); }
Descriptor accept_socket(int listener) { return prepared(::accept(listener, nullptr, nullptr)); }

std::size_t unsent_bytes(int fd) {
  int count = 0;
  socklen_t size = sizeof count;
  return ::getsockopt(fd, SOL_SOCKET, SO_NWRITE, &count, &size) == 0 ? static_cast<std::size_t>(count) : 0;
}

// pf tells it only to root, through a private interface.
std::optional<HostPort> original_destination(int /*fd*/) { return std::nullopt; }

}  // namespace keyweir
