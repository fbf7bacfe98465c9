// A `Box` is a strided three-dimensional view of any element type. Kernels pass data around in this form.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "backends/cpu/simd/microkernels.h"
#include "base/arithmetic.h"
#include "base/elements.h"

namespace impasto::cpu {

using Extents = std::array<Index, 3>;

struct Box {
  std::byte* data = nullptr;
  DataType type = DataType::Float32;
  std::array<Index, 3> strides{};  ///< The strides, in elements.
  /// Whether plain copies into the box use non-temporal stores, which other threads see only after
  /// `Microkernels::flush_streams`.
  bool streams = false;

  static Box of(float* values, std::array<Index, 3> strides) {
    return {reinterpret_cast<std::byte*>(values), DataType::Float32, strides};
  }
  static Box of(Rows<float> rows) { return of(rows.data, {0, rows.stride, 1}); }
  static Box of(ImagePatch<float> patch) {
    return of(patch.data, {patch.row_stride, patch.column_stride, 1});
  }

  Box shifted(Index elements) const {
    return {data + elements * (type == DataType::Float32 ? 4 : static_cast<Index>(size_of(type))), type,
            strides, streams};
  }
  Box from(Index i, Index j, Index k) const {
    return shifted(i * strides[0] + j * strides[1] + k * strides[2]);
  }

  /// Returns whether the box is float32 and contiguous along its last axis, which `patch` and `rows` require.
  bool has_rows() const { return type == DataType::Float32 && strides[2] == 1; }
  float* floats() const { return reinterpret_cast<float*>(data); }
  ImagePatch<float> patch() const { return {floats(), strides[0], strides[1]}; }
  Rows<float> rows() const { return {floats(), strides[1]}; }
};

constexpr Index kLineBytes = kLineFloats * sizeof(float);

inline void prefetch(const std::byte* first, Index bytes) {
  constexpr int kSecondLevel = 2;
  for (Index at = 0; at < bytes; at += kLineBytes) __builtin_prefetch(first + at, 0, kSecondLevel);
}

/// A sticky flag, like a floating-point status bit, which is set when this thread overflows a finite value to
/// an fp16 infinity.
inline thread_local bool fp16_overflow = false;

/// Converts a value that is stored in a tensor, as `convert` does, and sets `fp16_overflow` if it overflows.
template <class To, class From>
To to_stored(From value) {
  const To result = convert<To>(value);
  if constexpr (std::is_same_v<To, Half> && !std::is_same_v<From, Half>) {
    if (std::isinf(static_cast<float>(result)) && std::isfinite(value)) fp16_overflow = true;
  }
  return result;
}

/// Coalesces and reorders the axes of boxes of equal extents, so that the last axis is the best to vectorise
/// and the first is left to an outer loop. `work` is the approximate number of instructions per vector.
void arrange_axes(std::span<Box> boxes, Extents& extents, int lanes, int work);

/// Copies along the last two axes. The types must be equal, or one of them must be float32.
void copy_2d(const Microkernels& simd, Box from, Box to, Index rows, Index columns);
/// Copies along all three axes. The types must be equal, or one of them must be float32.
void copy_box(const Microkernels& simd, const Box& from, const Box& to, Extents extents);

/// A buffer of this many floats stays in L1 beside a few others.
constexpr Index kBufferFloats = 2048;

/// Calls `visit(row, column, rows, columns)` for pieces that fit in `kBufferFloats`. With `padded`, they fit
/// even if their rows are padded to whole cache lines.
template <class Visit>
void for_each_piece(Index rows, Index columns, bool padded, const Visit& visit) {
  const Index max_width = kBufferFloats / std::min<Index>(rows, kLineFloats) / kLineFloats * kLineFloats;
  const Index width = std::min(columns, max_width);
  const Index height = kBufferFloats / (padded ? round_up(width, kLineFloats) : width);
  for (Index row = 0; row < rows; row += height) {
    for (Index column = 0; column < columns; column += width) {
      visit(row, column, std::min(height, rows - row), std::min(width, columns - column));
    }
  }
}

}  // namespace impasto::cpu
