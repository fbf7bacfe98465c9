#include "platform/udp_socket.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/fail.h"
#include "platform/file_system.h"

namespace impasto {

UdpSocket::UdpSocket(const std::string& address, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    fail("{:?} is no numeric IP address", address);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const int handle = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (handle < 0 || bind(handle, found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(handle, found->ai_addr, &found->ai_addrlen) != 0) {
    const std::string cause = last_system_error();
    close(handle);
    fail("cannot listen on port {} of {}: {}", port, address, cause);
  }
  handle_ = handle;
  // The port has the same place in the addresses of both families.
  port_ = ntohs(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_port);
}

UdpSocket::~UdpSocket() { close(static_cast<int>(handle_)); }

std::optional<std::string> UdpSocket::receive() const {
  std::array<char, kMaxDatagramBytes> bytes;
  const ssize_t size = recv(static_cast<int>(handle_), bytes.data(), bytes.size(), 0);
  return size < 0 ? std::nullopt : std::optional(std::string(bytes.data(), size));
}

}  // namespace impasto
