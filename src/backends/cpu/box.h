// Three-dimensional pieces of tensors, of any type and strides: the form in which kernels hand data around.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "backends/cpu/simd/routines.h"
#include "base/arithmetic.h"
#include "base/elements.h"

namespace impasto::cpu {

using Extents = std::array<Index, 3>;

struct Box {
  std::byte* data = nullptr;
  DataType type = DataType::Float32;
  std::array<Index, 3> strides{};  ///< In elements.
  /// Whether plain copies into it go past the caches. Other threads see them after `Routines::end_streams`.
  bool streams = false;

  static Box of(float* values, std::array<Index, 3> strides) {
    return {reinterpret_cast<std::byte*>(values), DataType::Float32, strides};
  }
  static Box of(Patch<float> patch) { return of(patch.data, {patch.row_stride, patch.column_stride, 1}); }

  Box shifted(Index elements) const {
    return {data + elements * (type == DataType::Float32 ? 4 : static_cast<Index>(size_of(type))), type,
            strides, streams};
  }
  Box from(Index i, Index j, Index k) const {
    return shifted(i * strides[0] + j * strides[1] + k * strides[2]);
  }

  /// Whether vectors can be loaded along the last axis. Only then do `patch` and `rows` apply.
  bool has_rows() const { return type == DataType::Float32 && strides[2] == 1; }
  float* floats() const { return reinterpret_cast<float*>(data); }
  Patch<float> patch() const { return {floats(), strides[0], strides[1]}; }
  Rows<float> rows() const { return {floats(), strides[1]}; }
};

constexpr Index kLineBytes = kLineFloats * sizeof(float);

inline void prefetch(const std::byte* first, Index bytes) {
  constexpr int kSecondLevel = 2;
  for (Index at = 0; at < bytes; at += kLineBytes) __builtin_prefetch(first + at, 0, kSecondLevel);
}

/// Set when this thread has turned a finite number into an infinite half, as a processor's status flag would
/// be.
inline thread_local bool half_overflow = false;

/// `convert`, for a value that is stored in a tensor.
template <class To, class From>
To to_stored(From value) {
  const To result = convert<To>(value);
  if constexpr (std::is_same_v<To, Half> && !std::is_same_v<From, Half>) {
    if (std::isinf(static_cast<float>(result)) && std::isfinite(value)) half_overflow = true;
  }
  return result;
}

/// Merges and reorders the axes of boxes of the same extents, so that vectors are best laid along the last
/// one and the first is left to a plain loop. `work` is the rough number of instructions for each vector.
void arrange_axes(std::span<Box> boxes, Extents& extents, int lanes, int work);

/// Copies along the last two axes. The types are equal, or one of them is float32.
void copy_sheet(const Routines& simd, Box from, Box to, Index rows, Index columns);
/// Likewise along all three.
void copy_box(const Routines& simd, const Box& from, const Box& to, Extents extents);

/// A buffer of this many floats stays in the first-level cache beside a few others.
constexpr Index kBufferFloats = 2048;

/// Calls `visit(row, column, rows, columns)` for pieces that fit such a buffer. With `padded`, they fit even
/// if their rows are padded to whole cache lines.
template <class Visit>
void for_each_piece(Index rows, Index columns, bool padded, const Visit& visit) {
  const Index widest = kBufferFloats / std::min<Index>(rows, kLineFloats) / kLineFloats * kLineFloats;
  const Index width = std::min(columns, widest);
  const Index height = kBufferFloats / (padded ? round_up(width, kLineFloats) : width);
  for (Index row = 0; row < rows; row += height) {
    for (Index column = 0; column < columns; column += width) {
      visit(row, column, std::min(height, rows - row), std::min(width, columns - column));
    }
  }
}

}  // namespace impasto::cpu
