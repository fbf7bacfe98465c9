#include "backends/cpu/box.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/elements.h"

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

/// The axis along which the elements are consecutive, or -1.
int unit_axis(const Box& box, const Extents& extents) {
  for (int axis = 2; axis >= 0; --axis) {
    if (box.strides[axis] == 1 && extents[axis] > 1) return axis;
  }
  return -1;
}

bool needs_reordering(const Box& box, int axis) { return box.strides[axis] != 1 && box.strides[axis] != 0; }

/// Instructions for each vector's worth of elements, if vectors lie along `axis`.
float cost_along(std::span<const Box> boxes, const Extents& extents, int axis, int lanes, int work) {
  const Index padded = (extents[axis] + lanes - 1) & -Index{lanes};
  float cost = static_cast<float>(work * padded) / static_cast<float>(extents[axis]);
  for (const Box& box : boxes) {
    if (needs_reordering(box, axis))
      cost += unit_axis(box, extents) >= 0 ? 6.0F : 1.5F * static_cast<float>(lanes);
  }
  return cost;
}

/// Whether the first axis makes better rows than the second.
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
      out[column * to_step] = convert<To>(in[column * from_step]);
  }
}

void copy_bits(const Routines& simd, const Box& from, const Box& to, Index rows, Index columns) {
  if (size_of(to.type) == sizeof(float) && to.strides[2] == 1) {
    if (!needs_reordering(from, 2)) {
      return simd.copy_rows({from.floats(), from.strides[1], from.strides[2]}, to.rows(), rows, columns);
    }
    if (from.strides[1] == 1)
      return simd.transpose({from.floats(), from.strides[2]}, to.rows(), rows, columns);
  }
  with_element_type(to.type, [&]<class T>(T) { copy_elements<T, T>(from, to, rows, columns); });
}

/// Converts consecutive bytes in vectors, and leaves any change of layout to a copy of floats.
void convert_bytes(const Routines& simd, const Box& bytes, const Box& floats, Index rows, Index columns,
                   bool widens) {
  for_each_piece(rows, columns, false, [&](Index row, Index column, Index height, Index width) {
    alignas(64) float buffer[kBufferFloats + kLineFloats];
    const Box dense = Box::of(buffer, {0, width, 1});
    const Index runs = bytes.strides[1] == width ? 1 : height;
    if (!widens) copy_sheet(simd, floats.from(0, row, column), dense, height, width);
    for (Index run = 0; run < runs; ++run) {
      std::byte* first = bytes.from(0, row + run, column).data;
      if (widens) simd.widen_bytes(first, buffer + run * width, height * width / runs);
      if (!widens) simd.narrow_to_bytes(buffer + run * width, first, height * width / runs);
    }
    if (widens) copy_sheet(simd, dense, floats.from(0, row, column), height, width);
  });
}

}  // namespace

void arrange_axes(std::span<Box> boxes, Extents& extents, int lanes, int work) {
  merge_axes(boxes, extents);
  int best = 2;
  float least = kInfinity;
  for (int axis = 2; axis >= 0; --axis) {
    const float cost = extents[axis] > 1 ? cost_along(boxes, extents, axis, lanes, work) : kInfinity;
    if (cost < least) best = axis;
    least = std::min(least, cost);
  }
  swap_axes(boxes, extents, best, 2);
  if (prefers_first_axis(boxes, extents)) swap_axes(boxes, extents, 0, 1);
}

void copy_sheet(const Routines& simd, Box from, Box to, Index rows, Index columns) {
  const bool widens = to.type == DataType::Float32;
  const Box& leading = from.type != to.type && widens ? from : to;
  if (rows > 1 && leading.strides[1] == 1 && (leading.strides[2] != 1 || columns == 1)) {
    std::swap(rows, columns);
    std::swap(from.strides[1], from.strides[2]);
    std::swap(to.strides[1], to.strides[2]);
  }

  if (from.type == to.type) return copy_bits(simd, from, to, rows, columns);
  if (leading.type == DataType::UInt8 && leading.strides[2] == 1) {
    return convert_bytes(simd, leading, widens ? to : from, rows, columns, widens);
  }
  with_element_type(leading.type, [&]<class T>(T) {
    (widens ? copy_elements<T, float> : copy_elements<float, T>)(from, to, rows, columns);
  });
}

void copy_box(const Routines& simd, const Box& from, const Box& to, Extents extents) {
  std::array boxes{from, to};
  arrange_axes(boxes, extents, simd.lanes, 2);
  for (Index sheet = 0; sheet < extents[0]; ++sheet) {
    copy_sheet(simd, boxes[0].from(sheet, 0, 0), boxes[1].from(sheet, 0, 0), extents[1], extents[2]);
  }
}

}  // namespace impasto::cpu
