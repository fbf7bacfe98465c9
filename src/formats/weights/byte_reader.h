#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/fail.h"

namespace impasto::weights {

/// Reads little-endian fields from the front of a file's bytes. Reading past their end is an error.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail("it is cut off; download it again");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, &take(sizeof(T)).front(), sizeof(T));
    return value;
  }

  ByteReader& skip(std::uint64_t count) {
    take(count);
    return *this;
  }

 private:
  std::string_view rest_;
};

}  // namespace impasto::weights
