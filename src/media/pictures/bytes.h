// Byte helpers for the picture parsers, which hold binary data in strings because those are easy to slice,
// search and compare.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace impasto {

inline std::string_view view_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::vector<std::byte> bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

/// Returns a pointer to the bytes, in the type that C libraries take.
inline const std::uint8_t* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(std::span(bytes).data());
}

/// Encodes `number` as a big-endian integer of `size` bytes.
inline std::string big_endian(std::uint64_t number, int size) {
  std::string bytes;
  for (int index = size - 1; index >= 0; --index) bytes += static_cast<char>(number >> 8 * index);
  return bytes;
}

/// A bounds-checked reader that consumes fields from the front of a byte string. A read past the end returns
/// the bytes that remain, which may be none.
struct ByteCursor {
  std::string_view rest;

  std::string_view take(std::size_t count) {
    const std::string_view front = rest.substr(0, count);
    rest.remove_prefix(front.size());
    return front;
  }

  /// Skips `prefix` if it comes next, and returns whether it did.
  bool skip(std::string_view prefix) {
    if (!rest.starts_with(prefix)) return false;
    take(prefix.size());
    return true;
  }

  /// Returns the bytes before `terminator`, and consumes the terminator too.
  std::string_view take_until(char terminator) {
    const std::string_view front = take(rest.find(terminator));
    take(1);
    return front;
  }

  std::uint32_t take_big_endian(std::size_t size) {
    std::uint32_t number = 0;
    for (const unsigned char byte : take(size)) number = number << 8 | byte;
    return number;
  }

  std::uint32_t take_little_endian(std::size_t size) {
    std::uint32_t number = 0;
    for (int shift = 0; const unsigned char byte : take(size)) number |= std::uint32_t{byte} << 8 * shift++;
    return number;
  }
};

}  // namespace impasto
