// Only the viewer listens to the network, so its target compiles this, and the engine links no socket
// library.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace impasto {

/// A UDP socket that only receives.
class UdpSocket {
 public:
  /// Listens on a numeric IPv4 or IPv6 address. The port 0 stands for any free one.
  UdpSocket(const std::string& address, std::uint16_t port);
  UdpSocket(const UdpSocket&) = delete;
  UdpSocket& operator=(const UdpSocket&) = delete;
  ~UdpSocket();

  std::uint16_t port() const { return port_; }
  /// Returns the next datagram, or nothing if none is waiting.
  std::optional<std::string> receive() const;

 private:
  static constexpr int kMaxDatagramBytes = 65'536;

  std::intptr_t handle_ = -1;
  std::uint16_t port_ = 0;
};

}  // namespace impasto
