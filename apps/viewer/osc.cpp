#include "osc.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "impasto/error.h"

namespace impasto::viewer {
namespace {

class OscReader {
 public:
  explicit OscReader(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) throw Error("an OSC packet is malformed");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// A string ends with one to four zero bytes, which make its length a multiple of 4.
  std::string_view text() {
    const std::size_t length = std::min(rest_.find('\0'), rest_.size());
    return take(length / 4 * 4 + 4).substr(0, length);
  }

  std::uint64_t big_endian(int bytes) {
    std::uint64_t value = 0;
    for (const char byte : take(bytes)) value = value << 8 | static_cast<std::uint8_t>(byte);
    return value;
  }

  double number(char tag) {
    switch (tag) {
      case 'f': return std::bit_cast<float>(static_cast<std::uint32_t>(big_endian(4)));
      case 'd': return std::bit_cast<double>(big_endian(8));
      case 'i': return static_cast<std::int32_t>(big_endian(4));
      case 'h': return static_cast<double>(static_cast<std::int64_t>(big_endian(8)));
      case 'T': return 1;
      case 'F': return 0;
      default: throw Error("an OSC message has an argument that is no number");
    }
  }

 private:
  std::string_view rest_;
};

void read_packet(std::string_view packet, int depth, std::vector<Message>& messages) {
  constexpr int kMaxDepth = 8;
  OscReader reader(packet);
  const std::string_view address = reader.text();
  if (address == "#bundle" && depth < kMaxDepth) {
    reader.take(8);
    while (!reader.is_done()) read_packet(reader.take(reader.big_endian(4)), depth + 1, messages);
    return;
  }
  // The address is shown in messages, so it may hold no control characters.
  const bool is_printable =
      std::ranges::all_of(address, [](char letter) { return letter > ' ' && letter <= '~'; });
  const std::string_view tags = reader.is_done() ? "," : reader.text();
  if (!address.starts_with('/') || !is_printable || !tags.starts_with(','))
    throw Error("an OSC packet is malformed");
  Message& message = messages.emplace_back(Message{std::string(address)});
  for (const char tag : tags.substr(1)) message.numbers.push_back(reader.number(tag));
}

}  // namespace

std::vector<Message> parse_osc(std::string_view packet) {
  std::vector<Message> messages;
  read_packet(packet, 0, messages);
  return messages;
}

}  // namespace impasto::viewer
