// Reading and writing elements whose type is known only at run time.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "base/half.h"
#include "base/portable.h"
#include "impasto/tensor.h"

namespace impasto {

IMPASTO_PORTABLE constexpr bool is_float(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::Float64;
}

IMPASTO_PORTABLE constexpr bool is_unsigned(DataType type) { return type >= DataType::UInt8; }

/// Returns the first `DataType` for which `test` is true.
template <class Test>
std::optional<DataType> find_type(const Test& test) {
  for (int index = 0; index <= static_cast<int>(DataType::UInt64); ++index) {
    if (test(static_cast<DataType>(index))) return static_cast<DataType>(index);
  }
  return std::nullopt;
}

/// Calls `function` with a zero of the C++ type that holds `type`.
template <class Function>
decltype(auto) with_element_type(DataType type, Function&& function) {
  switch (type) {
    case DataType::Float16: return function(Half{});
    case DataType::Float64: return function(double{});
    case DataType::Bool: return function(bool{});
    case DataType::Int8: return function(std::int8_t{});
    case DataType::Int16: return function(std::int16_t{});
    case DataType::Int32: return function(std::int32_t{});
    case DataType::Int64: return function(std::int64_t{});
    case DataType::UInt8: return function(std::uint8_t{});
    case DataType::UInt16: return function(std::uint16_t{});
    case DataType::UInt32: return function(std::uint32_t{});
    case DataType::UInt64: return function(std::uint64_t{});
    case DataType::Float32: break;
  }
  return function(float{});
}

/// Converts like a cast, but is defined for every value. From floating point to an integer, values saturate
/// and NaN becomes 0. Between integer types, values wrap around.
template <class To, class From>
IMPASTO_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{0};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To kLowest = std::numeric_limits<To>::lowest();
    constexpr To kHighest = std::numeric_limits<To>::max();
    if (value >= static_cast<From>(kHighest)) return kHighest;
    if (value > static_cast<From>(kLowest)) return static_cast<To>(value);
    return value < 0 ? kLowest : To{0};
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

template <class T>
T load_element(const void* elements, DataType type, std::int64_t index) {
  return with_element_type(
      type, [&]<class Stored>(Stored) { return convert<T>(static_cast<const Stored*>(elements)[index]); });
}

template <class T>
void store_element(void* elements, DataType type, std::int64_t index, T value) {
  with_element_type(
      type, [&]<class Stored>(Stored) { static_cast<Stored*>(elements)[index] = convert<Stored>(value); });
}

}  // namespace impasto
