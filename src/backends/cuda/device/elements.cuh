// Scalar and vector loads and stores of elements whose type is known only at run time.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>

#include "base/elements.h"

namespace impasto::cuda {

/// Converts like `convert`, but with the hardware's fp16 instructions.
template <class To, class From>
__device__ inline To device_convert(From value) {
  if constexpr (std::is_same_v<From, __half>) {
    return device_convert<To>(__half2float(value));
  } else if constexpr (std::is_same_v<To, __half>) {
    return __float2half(static_cast<float>(value));
  } else {
    return convert<To>(value);
  }
}

/// Calls `function` with a zero of `type`, which is float16 or float32.
template <class Function>
__device__ inline auto with_float_type(DataType type, Function function) {
  return type == DataType::Float16 ? function(__half{}) : function(float{});
}

/// Calls `function` with a zero of `type`, which is uint8, uint16, float16 or float32.
template <class Function>
__device__ inline auto with_pixel_type(DataType type, Function function) {
  if (type == DataType::UInt8) return function(std::uint8_t{});
  if (type == DataType::UInt16) return function(std::uint16_t{});
  return with_float_type(type, function);
}

template <class Function>
__device__ inline auto with_any_type(DataType type, Function function) {
  switch (type) {
    case DataType::Float64: return function(double{});
    case DataType::Bool: return function(bool{});
    case DataType::Int8: return function(std::int8_t{});
    case DataType::Int16: return function(std::int16_t{});
    case DataType::Int32: return function(std::int32_t{});
    case DataType::Int64: return function(std::int64_t{});
    case DataType::UInt32: return function(std::uint32_t{});
    case DataType::UInt64: return function(std::uint64_t{});
    default: return with_pixel_type(type, function);
  }
}

/// Computes `elements + index` in one instruction, where the compiler would emit up to five.
template <class Stored>
__device__ inline Stored* element(std::byte* elements, int index) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(elements) : "r"(index), "n"(sizeof(Stored)));
  __builtin_assume(__isGlobal(elements));
  return reinterpret_cast<Stored*>(elements);
}

template <class T, class Stored>
__device__ inline T load_as(const std::byte* elements, std::int64_t index) {
  return device_convert<T>(reinterpret_cast<const Stored*>(elements)[index]);
}

template <class Stored, class T>
__device__ inline void store_as(std::byte* elements, std::int64_t index, T value) {
  reinterpret_cast<Stored*>(elements)[index] = device_convert<Stored>(value);
}

template <class T>
__device__ inline T load_any(const std::byte* elements, DataType type, std::int64_t index) {
  return with_any_type(type, [&](auto zero) { return load_as<T, decltype(zero)>(elements, index); });
}

template <class T>
__device__ inline void store_any(std::byte* elements, DataType type, std::int64_t index, T value) {
  with_any_type(type, [&](auto zero) { store_as<decltype(zero)>(elements, index, value); });
}

__device__ inline float load_as_float(const std::byte* elements, DataType type, std::int64_t index) {
  return with_float_type(type, [&](auto zero) { return load_as<float, decltype(zero)>(elements, index); });
}

__device__ inline void store_from_float(std::byte* elements, DataType type, std::int64_t index, float value) {
  with_float_type(type, [&](auto zero) { store_as<decltype(zero)>(elements, index, value); });
}

/// Loads an index whose `type` is int32 or int64.
__device__ inline std::int64_t load_index(const std::byte* elements, DataType type, std::int64_t index) {
  return type == DataType::Int32 ? load_as<std::int64_t, std::int32_t>(elements, index)
                                 : load_as<std::int64_t, std::int64_t>(elements, index);
}

/// Consecutive elements, aligned so that they move in as few instructions as possible.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Vector {
  T at[Count];
};

/// A `__half2` is loaded and stored as a 32-bit word, because its own copy operations would break up a vector
/// access.
__device__ inline __half2 as_pair(unsigned bits) { return reinterpret_cast<const __half2&>(bits); }
__device__ inline unsigned bits_of(__half2 pair) { return reinterpret_cast<const unsigned&>(pair); }

/// Stores a vector with one instruction. The compiler would break up some stores to save register moves.
template <int Count>
__device__ inline void store_words(void* to, const Vector<unsigned, Count>& words) {
  const unsigned* at = words.at;
  if constexpr (Count == 4) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(at[0]), "r"(at[1]), "r"(at[2]),
                 "r"(at[3]));
  } else if constexpr (Count == 1) {
    *static_cast<unsigned*>(to) = at[0];
  } else {
    static_assert(Count == 2);
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(at[0]), "r"(at[1]));
  }
}

/// Loads `Count` fp16 or fp32 elements as floats. `from` is aligned for a vector of that size.
template <int Count, class Stored>
__device__ inline void load_vector(const Stored* from, float* values) {
  if constexpr (std::is_same_v<Stored, __half> && Count > 1) {
    const auto words = *reinterpret_cast<const Vector<unsigned, Count / 2>*>(from);
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      values[i] = __low2float(as_pair(words.at[i / 2]));
      values[i + 1] = __high2float(as_pair(words.at[i / 2]));
    }
  } else {
    const auto vector = *reinterpret_cast<const Vector<Stored, Count>*>(from);
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = device_convert<float>(vector.at[i]);
  }
}

template <int Count, class Stored>
__device__ inline void store_vector(Stored* to, const float* values) {
  if constexpr (std::is_same_v<Stored, __half> && Count > 1) {
    Vector<unsigned, Count / 2> words;
#pragma unroll
    for (int i = 0; i < Count; i += 2) words.at[i / 2] = bits_of(__floats2half2_rn(values[i], values[i + 1]));
    store_words(to, words);
  } else {
    Vector<Stored, Count> vector;
#pragma unroll
    for (int i = 0; i < Count; ++i) vector.at[i] = device_convert<Stored>(values[i]);
    *reinterpret_cast<decltype(vector)*>(to) = vector;
  }
}

/// Loads a vector of float16 or float32 elements as floats. `index` is a multiple of `Count`.
template <int Count>
__device__ inline void load_floats(const std::byte* elements, DataType type, std::int64_t index,
                                   float* values) {
  with_float_type(type, [&](auto zero) {
    load_vector<Count>(reinterpret_cast<const decltype(zero)*>(elements) + index, values);
  });
}

template <int Count>
__device__ inline void store_floats(std::byte* elements, DataType type, std::int64_t index,
                                    const float* values) {
  with_float_type(type, [&](auto zero) {
    store_vector<Count>(reinterpret_cast<decltype(zero)*>(elements) + index, values);
  });
}

}  // namespace impasto::cuda
