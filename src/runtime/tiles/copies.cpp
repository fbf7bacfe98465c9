#include "runtime/tiles/copies.h"

#include <array>

namespace impasto::tiles {
namespace {

/// Returns a view of the box in units of bytes, with an extra last axis for the bytes of an element.
View bytes_of_box(const ArrayBox& array, std::size_t element_bytes) {
  Shape shape = array.shape;
  shape.push_back(static_cast<std::int64_t>(element_bytes));
  View view{.shape = shape, .strides = dense_strides(shape)};
  for (int axis = 0; axis < std::ssize(array.box); ++axis)
    view = crop(std::move(view), axis, array.box[axis]);
  return view;
}

}  // namespace

PitchedMemory PitchedOffset::in(PitchedMemory start) const {
  start.handle = static_cast<std::byte*>(start.handle) + offset;
  start.pitch = pitch;
  return start;
}

std::vector<BlockCopy> copies_between(const ArrayBox& to, const ArrayBox& from, std::size_t element_bytes) {
  std::array views{bytes_of_box(to, element_bytes), bytes_of_box(from, element_bytes)};
  merge_axes(views);
  const bool has_runs = views[0].strides.back() == 1 && views[1].strides.back() == 1;
  for (View& view : views) {
    if (!has_runs) {
      view.shape.push_back(1);
      view.strides.push_back(1);
    }
    view = with_rank(std::move(view), 2);
  }

  const Shape& shape = views[0].shape;
  const int row_axis = views[0].rank() - 2;
  const auto first_rows = [&](const View& view) {
    return PitchedOffset{static_cast<std::size_t>(view.offset),
                         static_cast<std::size_t>(view.strides[row_axis])};
  };
  std::vector<BlockCopy> copies{{first_rows(views[0]), first_rows(views[1]),
                                 static_cast<std::size_t>(shape.back()),
                                 static_cast<std::size_t>(shape[row_axis])}};
  for (int axis = row_axis - 1; axis >= 0; --axis) {
    const std::size_t inner = copies.size();
    for (std::size_t index = inner; index < inner * shape[axis]; ++index) {
      BlockCopy& next = copies.emplace_back(BlockCopy(copies[index - inner]));
      next.to.offset += views[0].strides[axis];
      next.from.offset += views[1].strides[axis];
    }
  }
  return copies;
}

void emit_copies(CommandSink& sink, std::span<const BlockCopy> copies, PitchedMemory to, PitchedMemory from) {
  for (const BlockCopy& copy : copies)
    sink.copy({copy.to.in(to), copy.from.in(from), copy.bytes, copy.count});
}

}  // namespace impasto::tiles
