// Moves elements as untyped words. Only between float32 and float16 are they converted on the way.
#pragma once

#include <bit>
#include <tuple>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/views.h"

namespace impasto::cuda {

constexpr int kMaxWordBytes = 16;

/// Calls `function` with a zero of the unsigned integer type that has `bytes` bytes.
template <class Function>
void with_bits(std::size_t bytes, Function function) {
  switch (bytes) {
    case 1: return function(std::uint8_t{});
    case 2: return function(std::uint16_t{});
    case 4: return function(std::uint32_t{});
    default: return function(std::uint64_t{});
  }
}

/// Calls `function` with zeros of the types to read and to write. If `from` and `to` are equal, those are
/// unsigned words of `bytes` bytes.
template <class Function>
void with_words(DataType from, DataType to, std::size_t bytes, Function function) {
  if (from != to) return to == DataType::Float16 ? function(float{}, __half{}) : function(__half{}, float{});
  if (bytes == kMaxWordBytes) return function(uint4{}, uint4{});
  with_bits(bytes, [&](auto zero) { function(zero, zero); });
}

/// The built-in type that is as wide as `T`, and so moves in one instruction.
template <class T>
using BitsOf = std::tuple_element_t<std::countr_zero(sizeof(T)),
                                    std::tuple<std::uint8_t, std::uint16_t, std::uint32_t, uint2, uint4>>;

template <int Count, class Word>
__device__ inline Vector<Word, Count> load_whole(const Word* from) {
  const auto bits = __ldca(reinterpret_cast<const BitsOf<Vector<Word, Count>>*>(from));
  return reinterpret_cast<const Vector<Word, Count>&>(bits);
}

template <class Word, int Count>
__device__ inline void store_whole(Word* to, const Vector<Word, Count>& words) {
  using Bits = BitsOf<Vector<Word, Count>>;
  __stwb(reinterpret_cast<Bits*>(to), reinterpret_cast<const Bits&>(words));
}

template <class Wide, class Word>
__device__ inline int words_until_aligned(const Word* address) {
  return static_cast<int>(-reinterpret_cast<std::uintptr_t>(address) % sizeof(Wide) / sizeof(Word));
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
