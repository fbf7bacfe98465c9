// Elements as bits that only move. Between float32 and float16 they are converted on the way.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/views.h"

namespace impasto::cuda {

/// Calls `function` with zeros of the types to read and to write: unsigned words of `bytes` for equal types.
template <class Function>
void with_words(DataType from, DataType to, std::size_t bytes, Function function) {
  if (from != to) return to == DataType::Float16 ? function(float{}, __half{}) : function(__half{}, float{});
  const auto same = [&](auto zero) { function(zero, zero); };
  switch (bytes) {
    case 1: return same(std::uint8_t{});
    case 2: return same(std::uint16_t{});
    case 4: return same(std::uint32_t{});
    case 8: return same(std::uint64_t{});
    default: return same(uint4{});
  }
}

template <class To, class From>
__device__ inline To moved(From word, const OverflowFlag& overflow) {
  if constexpr (std::is_same_v<To, From>) {
    return word;
  } else {
    if constexpr (std::is_same_v<To, __half>) overflow.watch(DataType::Float16, word);
    return device_convert<To>(word);
  }
}

}  // namespace impasto::cuda
