#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/net/socket.hpp"

namespace keyweir {

Descriptor open_socket(int family, int type) {
  return Descriptor(::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Descriptor accept_socket(int listener) {
  return Descriptor(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

std::size_t unsent_bytes(int fd) {
  // After a reset, the kernel goes on counting those that it has dropped.
  if (pollfd socket{fd, 0, 0}; ::poll(&socket, 1, 0) > 0 && (socket.revents & POLLERR) != 0) return 0;
  int count = 0;
  return ::ioctl(fd, TIOCOUTQ, &count) == 0 ? static_cast<std::size_t>(count) : 0;
}

std::optional<HostPort> original_destination(int fd) {
  constexpr int so_original_dst = 80;  // netfilter's headers clash with the C library's
  for (const int level : {SOL_IP, SOL_IPV6}) {
    SocketAddress original;
    if (::getsockopt(fd, level, so_original_dst, original.get(), original.size_pointer()) == 0) {
      return original.host_port();
    }
  }
  return std::nullopt;
}

}  // namespace keyweir
