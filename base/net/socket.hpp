#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "base/net/host.hpp"
#include "base/os/descriptor.hpp"
#include "base/os/files.hpp"

namespace keyweir {

class SocketAddress {
 public:
  SocketAddress() = default;
  SocketAddress(const IpAddress& address, std::uint16_t port);
  static Result<SocketAddress> of_file(const Path& file);
  static SocketAddress local_end_of(int fd);
  static SocketAddress remote_end_of(int fd);

  int family() const { return storage_.ss_family; }
  // Absent for a Unix socket.
  std::optional<HostPort> host_port() const;

  // For system calls that read or fill in an address.
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  socklen_t* size_pointer() { return &size_; }

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = sizeof(storage_);
};

std::optional<IpAddress> ip_address_of(const sockaddr& address);

// Each gives a non-blocking socket that no child process inherits, or an empty one and errno.
Descriptor open_socket(int family, int type);
Descriptor accept_socket(int listener);

void set_option(int fd, int level, int name);

// The peer's IP address, or `unix`. Empty if it has reset the connection already.
std::string client_address_of(int fd);

// How many bytes the kernel holds that the peer has yet to take.
std::size_t unsent_bytes(int fd);

// Where a connection was bound before the firewall redirected it here.
std::optional<HostPort> original_destination(int fd);

// Whether one of this machine's interfaces has the address.
bool is_local(const IpAddress& address);

}  // namespace keyweir
