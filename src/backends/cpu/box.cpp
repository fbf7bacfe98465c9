#include "backends/cpu/box.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace impasto::cpu {
namespace {

void swap_axes(std::span<Box> boxes, Extents& extents, int a, int b) {
  std::swap(extents[a], extents[b]);
  for (Box& box : boxes) std::swap(box.strides[a], box.strides[b]);
}

void merge_axes(std::span<const Box> boxes, Extents& extents) {
  for (const auto& [outer, inner] : {std::pair{1, 2}, {0, 2}, {0, 1}}) {
    bool continues = extents[outer] > 1 && extents[inner] > 1;
    for (const Box& box : boxes)
      continues = continues && box.strides[outer] == box.strides[inner] * extents[inner];
    if (continues) extents[inner] *= std::exchange(extents[outer], 1);
  }
}

/// Returns the axis with stride 1, or -1 if there is none.
int unit_axis(const Box& box, const Extents& extents) {
  for (int axis = 2; axis >= 0; --axis) {
    if (box.strides[axis] == 1 && extents[axis] > 1) return axis;
  }
  return -1;
}

bool needs_reordering(const Box& box, int axis) { return box.strides[axis] != 1 && box.strides[axis] != 0; }

/// Estimates the instructions per vector of elements when vectorising along `axis`.
float cost_along(std::span<const Box> boxes, const Extents& extents, int axis, int lanes, int work) {
  const Index padded = (extents[axis] + lanes - 1) & -Index{lanes};
  float cost = static_cast<float>(work * padded) / static_cast<float>(extents[axis]);
  for (const Box& box : boxes) {
    if (needs_reordering(box, axis))
      cost += unit_axis(box, extents) >= 0 ? 6.0F : 1.5F * static_cast<float>(lanes);
  }
  return cost;
}

/// Returns whether axis 0 is a better row axis than axis 1.
bool prefers_first_axis(std::span<const Box> boxes, const Extents& extents) {
  constexpr Index kWorthTransposing = 32;
  constexpr Index kEnoughRows = 8;
  for (const Box& box : boxes) {
    const int axis = needs_reordering(box, 2) ? unit_axis(box, extents) : -1;
    if (axis >= 0 && extents[axis] * extents[2] >= kWorthTransposing) return axis == 0;
  }
  if (std::min(extents[0], extents[1]) < kEnoughRows) return extents[0] > extents[1];
  return std::abs(boxes.back().strides[0]) < std::abs(boxes.back().strides[1]);
}

template <class From, class To>
void copy_elements(const Box& from, const Box& to, Index rows, Index columns) {
  const Index from_step = from.strides[2];
  const Index to_step = to.strides[2];
  for (Index row = 0; row < rows; ++row) {
    const auto* in = reinterpret_cast<const From*>(from.data) + row * from.strides[1];
    auto* out = reinterpret_cast<To*>(to.data) + row * to.strides[1];
    if (std::is_same_v<From, To> && from_step == 1 && to_step == 1) {
      std::copy_n(reinterpret_cast<const To*>(in), columns, out);
      continue;
    }
#pragma GCC unroll 4
    for (Index column = 0; column < columns; ++column)
      out[column * to_step] = to_stored<To>(in[column * from_step]);
  }
}

void copy_bits(const Microkernels& simd, const Box& from, const Box& to, Index rows, Index columns) {
  if (size_of(to.type) == sizeof(float) && to.strides[2] == 1) {
    if (!needs_reordering(from, 2)) {
      return simd.copy_rows({from.floats(), from.strides[1], from.strides[2]}, to.rows(), rows, columns);
    }
    if (from.strides[1] == 1)
      return simd.transpose({from.floats(), from.strides[2]}, to.rows(), rows, columns);
  }
  constexpr Index kWorthACall = 16;
  const auto& raw_copy = simd.raw_copy[std::countr_zero(size_of(to.type))];
  if (to.strides[2] == 1 && rows > 1 && from.strides[1] == 1 && needs_reordering(from, 2))
    return raw_copy.transpose(from.data, from.strides[2], to.data, to.strides[1], rows, columns);
  if (to.strides[2] != 1 || columns < kWorthACall)
    return with_element_type(to.type, [&]<class T>(T) { copy_elements<T, T>(from, to, rows, columns); });
  for (Index row = 0; row < rows; ++row)
    raw_copy.copy_line(from.from(0, row, 0).data, from.strides[2], to.from(0, row, 0).data, columns);
}

/// Copies with non-temporal stores. Data that must be reordered is first gathered in L1, a few whole cache
/// lines of each row at a time, and the next piece is prefetched while this one is written.
void stream_bits(const Microkernels& simd, const Box& from, const Box& to, Index rows, Index columns) {
  constexpr Index kBytes = 128 * kLineBytes;
  constexpr Index kMinRunBytes = 2 * kLineBytes;
  const auto size = static_cast<Index>(size_of(to.type));
  const bool is_dense = to.strides[1] == columns;
  // A stride within cache lines makes the copy compute-bound, so a second pass costs more than it saves.
  const bool picks = from.strides[2] > 1 && from.strides[2] * size < kLineBytes;
  if (picks || (is_dense ? rows : 1) * columns * size < kMinRunBytes)
    return copy_bits(simd, from, to, rows, columns);
  if (from.strides[2] == 1 && columns * size >= kMinRunBytes) {
    for (Index row = 0; row < rows; ++row)
      simd.stream_copy(from.from(0, row, 0).data, to.from(0, row, 0).data, columns * size);
    return;
  }

  const bool crosses = from.strides[1] == 1 && needs_reordering(from, 2);
  const Index min_rows = crosses ? std::min(rows, kLineBytes / size) : 1;
  const Index piece = std::max(kBytes / 2, min_rows * kMinRunBytes);
  const Index width = std::min(columns, piece / min_rows / kLineBytes * kLineBytes / size);
  const Index height = piece / size / width / min_rows * min_rows;
  alignas(kLineBytes) std::byte buffer[kBytes + kLineBytes];
  for (Index left = 0; left < columns; left += width) {
    for (Index top = 0; top < rows; top += height) {
      const Index down = std::min(height, rows - top);
      const Index across = std::min(width, columns - left);
      copy_bits(simd, from.from(0, top, left), {buffer, to.type, {0, across, 1}}, down, across);
      const Box next = from.from(0, top + down, left);
      for (Index column = 0; crosses && column < across; ++column)
        prefetch(next.from(0, 0, column).data, down * size);
      if (const Index span = down * from.strides[1] * size; !crosses && span <= 2 * kBytes)
        prefetch(next.data, span);
      const Index joined = is_dense && across == columns ? down : 1;
      for (Index row = 0; row < down; row += joined)
        simd.stream_copy(buffer + row * across * size, to.from(0, top + row, left).data,
                         joined * across * size);
    }
  }
}

bool converts_in_vectors(const Microkernels& simd, DataType type) {
  return type == DataType::UInt8 || (type == DataType::Float16 && simd.fp16_to_float != nullptr);
}

/// Converts between contiguous rows of uint8 or fp16 and contiguous rows of floats. `widens` is towards
/// floats.
void convert_rows(const Microkernels& simd, const Box& narrow, const Box& floats, Index rows, Index columns,
                  bool widens) {
  if (narrow.strides[1] == columns && floats.strides[1] == columns) columns *= std::exchange(rows, 1);
  const bool is_fp16 = narrow.type == DataType::Float16;
  const Index row_bytes = narrow.strides[1] * (is_fp16 ? 2 : 1);
  for (Index row = 0; row < rows; ++row) {
    std::byte* first = narrow.data + row * row_bytes;
    if (widens) {
      (is_fp16 ? simd.fp16_to_float : simd.uint8_to_float)(first, floats.rows()[row], columns);
    } else if (!is_fp16) {
      simd.float_to_uint8(floats.rows()[row], first, columns);
    } else if (!simd.float_to_fp16(floats.rows()[row], first, columns)) {
      fp16_overflow = true;
    }
  }
}

/// Converts contiguous elements with vector code, and leaves any change of layout to a copy of floats.
void convert_2d(const Microkernels& simd, const Box& narrow, const Box& floats, Index rows, Index columns,
                bool widens) {
  if (floats.has_rows() && columns >= simd.lanes)
    return convert_rows(simd, narrow, floats, rows, columns, widens);
  for_each_piece(rows, columns, false, [&](Index row, Index column, Index height, Index width) {
    alignas(64) float buffer[kBufferFloats + kLineFloats];
    const Box dense = Box::of(buffer, {0, width, 1});
    if (!widens) copy_2d(simd, floats.from(0, row, column), dense, height, width);
    convert_rows(simd, narrow.from(0, row, column), dense, height, width, widens);
    if (widens) copy_2d(simd, dense, floats.from(0, row, column), height, width);
  });
}

}  // namespace

void arrange_axes(std::span<Box> boxes, Extents& extents, int lanes, int work) {
  merge_axes(boxes, extents);
  int best = 2;
  float best_cost = kInfinity;
  for (int axis = 2; axis >= 0; --axis) {
    const float cost = extents[axis] > 1 ? cost_along(boxes, extents, axis, lanes, work) : kInfinity;
    if (cost < best_cost) best = axis;
    best_cost = std::min(best_cost, cost);
  }
  swap_axes(boxes, extents, best, 2);
  if (prefers_first_axis(boxes, extents)) swap_axes(boxes, extents, 0, 1);
}

void copy_2d(const Microkernels& simd, Box from, Box to, Index rows, Index columns) {
  const bool widens = to.type == DataType::Float32;
  const Box& leading = from.type != to.type && widens ? from : to;
  if (rows > 1 && leading.strides[1] == 1 && (leading.strides[2] != 1 || columns == 1)) {
    std::swap(rows, columns);
    std::swap(from.strides[1], from.strides[2]);
    std::swap(to.strides[1], to.strides[2]);
  }

  if (from.type == to.type)
    return (to.streams && to.strides[2] == 1 ? stream_bits : copy_bits)(simd, from, to, rows, columns);
  if (converts_in_vectors(simd, leading.type) && leading.strides[2] == 1) {
    return convert_2d(simd, leading, widens ? to : from, rows, columns, widens);
  }
  with_element_type(leading.type, [&]<class T>(T) {
    (widens ? copy_elements<T, float> : copy_elements<float, T>)(from, to, rows, columns);
  });
}

void copy_box(const Microkernels& simd, const Box& from, const Box& to, Extents extents) {
  std::array boxes{from, to};
  arrange_axes(boxes, extents, simd.lanes, 2);
  for (Index slice = 0; slice < extents[0]; ++slice) {
    copy_2d(simd, boxes[0].from(slice, 0, 0), boxes[1].from(slice, 0, 0), extents[1], extents[2]);
  }
}

}  // namespace impasto::cpu
