#pragma once

#include <bit>

#include "impasto/tensor.h"

namespace impasto {

static_assert(std::endian::native == std::endian::little, "files are read straight into tensors");

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Sets every true element to 1. In a file, any non-zero byte may stand for true.
inline void normalize_booleans(Tensor& tensor) {
  if (tensor.type() != DataType::Bool) return;
  for (std::uint8_t& value : tensor.values<std::uint8_t>()) value = value != 0 ? 1 : 0;
}

}  // namespace impasto
