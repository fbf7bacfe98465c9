#include "platform/udp_socket.h"

// clang-format off: win32.h decides what windows.h defines.
#include "platform/windows/win32.h"
#include <ws2tcpip.h>
// clang-format on

#include <array>

#include "base/fail.h"
#include "platform/file_system.h"

namespace impasto {

UdpSocket::UdpSocket(const std::string& address, std::uint16_t port) {
  WSADATA library;
  WSAStartup(MAKEWORD(2, 2), &library);  // If it fails, so do the calls below.
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    fail("{:?} is no numeric IP address", address);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const SOCKET handle = socket(found->ai_family, SOCK_DGRAM, 0);
  auto size = static_cast<int>(found->ai_addrlen);
  if (u_long is_non_blocking = 1; ioctlsocket(handle, FIONBIO, &is_non_blocking) != 0 ||
                                  bind(handle, found->ai_addr, size) != 0 ||
                                  getsockname(handle, found->ai_addr, &size) != 0) {
    const std::string cause = last_system_error();
    closesocket(handle);
    fail("cannot listen on port {} of {}: {}", port, address, cause);
  }
  handle_ = static_cast<std::intptr_t>(handle);
  // The port has the same place in the addresses of both families.
  port_ = ntohs(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_port);
}

UdpSocket::~UdpSocket() {
  closesocket(handle_);
  WSACleanup();
}

std::optional<std::string> UdpSocket::receive() const {
  std::array<char, kMaxDatagramBytes> bytes;
  const int size = recv(handle_, bytes.data(), kMaxDatagramBytes, 0);
  return size < 0 ? std::nullopt : std::optional(std::string(bytes.data(), size));
}

}  // namespace impasto
