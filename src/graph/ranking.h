#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/portable.h"

namespace impasto {

/// The sort key of an element of any type. Ascending order of keys is the output order of `TopK`.
struct Ranked {
  std::uint64_t key;
  std::int64_t position;

  IMPASTO_PORTABLE bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Returns the sort key of `value`. `T` is double or an integer type.
template <class T>
IMPASTO_PORTABLE Ranked ranked(T value, std::int64_t position, bool largest_first) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  std::uint64_t key = 0;
  if constexpr (std::is_integral_v<T>) {
    key = static_cast<std::uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    std::memcpy(&key, &value, sizeof(key));
    key = value != value ? ~std::uint64_t{0} : value < 0 ? ~key : key | kSign;
  }
  return {largest_first ? ~key : key, position};
}

}  // namespace impasto
