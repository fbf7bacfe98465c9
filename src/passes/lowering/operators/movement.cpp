// Operators that slice, concatenate, pad and permute tensors.
#include "graph/operations/movement.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

Value transpose_input(const Call& call) {
  const Value& x = call.input(0);
  AxisOrder order = axis_range(0, x.rank());
  std::ranges::reverse(order);
  if (call.has("perm")) order = resolve_axes(call.integers("perm"), x.rank());
  if (std::ssize(order) != x.rank()) fail("it orders {} axes, but its input has {}", order.size(), x.rank());
  return transpose(x, order);
}

Value concat_inputs(const Call& call) { return concat(call.inputs(), call.axis(call.input(0).rank())); }

/// Returns the sizes of `count` equal parts, of which the last may be smaller.
Shape even_parts(std::int64_t extent, int count) {
  Shape sizes(count, divide_up(extent, count));
  sizes.back() = extent - sizes.front() * (count - 1);
  return sizes;
}

Value split(const Call& call) {
  const Value& x = call.input(0);
  const int axis = call.axis(x.rank(), 0);
  const int count = call.output_count();
  if (count == 0 || call.integer("num_outputs", count) != count)
    fail("it has {} outputs, which is not the number of its parts", count);
  Shape sizes = call.list("split", 1).value_or(Shape{});
  if (sizes.empty()) sizes = even_parts(x.shape[axis], count);

  std::int64_t start = 0;
  int index = 0;
  for (; index < std::ssize(sizes) && sizes[index] >= 0 && sizes[index] <= x.shape[axis] - start; ++index) {
    if (index > 0) call.set_output(index, slice(x, axis, start, sizes[index]));
    start += sizes[index];
  }
  if (index != count || std::ssize(sizes) != count || start != x.shape[axis]) {
    fail("an axis of extent {} cannot be split into {} parts of {}", x.shape[axis], count, to_string(sizes));
  }
  return slice(x, axis, 0, sizes[0]);
}

/// Slices by Python's rule: negative positions count from the end, and those out of range are clamped.
Value slice_axis(const Value& x, int axis, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0) fail("it has a step of 0");
  const std::int64_t extent = x.shape[axis];
  if (extent == 0) return x;
  step = std::clamp(step, -extent, extent);
  const std::int64_t shift = step > 0 ? 0 : -1;
  start = std::clamp<std::int64_t>(start < 0 ? start + extent : start, 0, extent + shift);
  end = std::clamp(end < 0 ? end + extent : end, shift, extent + shift);
  const std::int64_t distance = std::max<std::int64_t>(step > 0 ? end - start : start - end, 0);
  return slice(x, axis, start, divide_up(distance, std::abs(step)), step);
}

Value slice_input(const Call& call) {
  Value x = call.input(0);
  const std::optional<Shape> starts = call.list("starts", 1);
  const std::optional<Shape> ends = call.list("ends", 2);
  if (!starts || !ends) fail("its starts or ends are missing");
  const std::size_t count = starts->size();
  const std::vector<int> leading = axis_range(0, static_cast<int>(count));
  const std::vector<int> axes =
      resolve_axes(call.list("axes", 3).value_or(Shape(leading.begin(), leading.end())), x.rank());
  const Shape steps = call.list("steps", 4).value_or(Shape(count, 1));
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    fail("its starts, ends, axes and steps differ in number");
  }
  for (std::size_t i = 0; i < count; ++i) x = slice_axis(x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  return x;
}

Border border_of(std::string_view mode) {
  if (mode == "reflect") return Border::Reflect;
  if (mode == "symmetric") return Border::Symmetric;
  if (mode == "edge") return Border::Edge;
  return mode == "wrap" ? Border::Wrap : Border::Constant;
}

Value pad_input(const Call& call) {
  const Value& x = call.input(0);
  const std::vector<int> axes =
      call.has_input(3) ? resolve_axes(read_integers(call.input(3)), x.rank()) : axis_range(0, x.rank());
  const Shape pads = call.list("pads", 1).value_or(Shape{});
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  Shape before(x.rank());
  Shape after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const Border border = border_of(call.text("mode", "constant"));
  if (border != Border::Constant || !call.has_input(2) || call.input(2).count() == 0)
    return pad(x, before, after, border, call.float32("value", 0));
  const Value filling = reshape(call.input(2), {});
  if (const std::optional<double> number = as_number(filling)) return pad(x, before, after, border, *number);
  // The fill value is computed at run time, or is an integer that a double cannot hold.
  const Value is_inside = pad(filled(call.builder(), DataType::Bool, x.shape, 1), before, after, border);
  return select(is_inside, pad(x, before, after, border), filling);
}

Value center_crop_pad(const Call& call) {
  const Value& x = call.input(0);
  const std::vector<int> axes =
      call.has("axes") ? resolve_axes(call.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const Shape extents = read_integers(call.input(1));
  if (extents.size() != axes.size()) fail("it has {} extents for {} axes", extents.size(), axes.size());
  element_count(extents);  // This throws for negative or excessive extents.
  Shape before(x.rank());
  Shape after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t growth = extents[i] - x.shape[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return pad(x, before, after, Border::Constant);
}

/// Lowers Tile. An axis of extent 1 is broadcast at no cost, and a longer one is padded in wrap mode.
Value tile(const Call& call) {
  const Value& x = call.input(0);
  const Shape repeats = read_integers(call.input(1));
  if (std::ssize(repeats) != x.rank()) fail("it has {} repeats for {} axes", repeats.size(), x.rank());
  Shape shape(x.rank());
  Shape after(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = element_count({x.shape[axis], repeats[axis]});
    after[axis] = x.shape[axis] == 1 ? 0 : shape[axis] - x.shape[axis];
  }
  return expand(pad(x, Shape(x.rank()), after, Border::Wrap), shape);
}

std::int64_t block_size(const Call& call) {
  constexpr std::int64_t kMaxBlockSize = 1 << 16;
  const std::int64_t block = call.integer("blocksize");
  if (call.input(0).rank() != 4) fail("it takes 4 axes, not the shape {}", to_string(call.input(0).shape));
  if (block < 1 || block > kMaxBlockSize) fail("its block size is {}", block);
  return block;
}

Value depth_to_space(const Call& call) {
  const Value& x = call.input(0);
  const std::int64_t block = block_size(call);
  const auto [batch, depth, rows, columns] = std::array{x.shape[0], x.shape[1], x.shape[2], x.shape[3]};
  if (depth % (block * block) != 0) fail("{} channels do not fill blocks of {} x {}", depth, block, block);
  const std::int64_t channels = depth / (block * block);
  const Value blocks =
      call.text("mode", "DCR") == "DCR"
          ? transpose(reshape(x, {batch, block, block, channels, rows, columns}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {batch, channels, block, block, rows, columns}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, channels, rows * block, columns * block});
}

Value space_to_depth(const Call& call) {
  const Value& x = call.input(0);
  const std::int64_t block = block_size(call);
  const auto [batch, channels, rows, columns] = std::array{x.shape[0], x.shape[1], x.shape[2], x.shape[3]};
  if (rows % block != 0 || columns % block != 0)
    fail("{} x {} pixels do not fill blocks of {}", columns, rows, block);
  const Value blocks = reshape(x, {batch, channels, rows / block, block, columns / block, block});
  const AxisOrder order =
      call.text("mode", "DCR") == "DCR" ? AxisOrder{0, 3, 5, 1, 2, 4} : AxisOrder{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order), {batch, channels * block * block, rows / block, columns / block});
}

constexpr auto kMovementOperators = std::to_array<Operator>({
    {"CenterCropPad", 18, 2, "axes", center_crop_pad},
    {"Concat", 4, Operator::kMany, "axis", concat_inputs},
    {"DepthToSpace", 1, 1, "blocksize mode=DCR|CRD", depth_to_space},
    {"Pad", 2, 1, "mode=constant|reflect|edge pads value", pad_input},
    {"Pad", 11, 4, "mode=constant|reflect|edge|wrap|symmetric", pad_input},
    {"Slice", 1, 1, "axes starts ends", slice_input},
    {"Slice", 10, 5, "", slice_input},
    {"SpaceToDepth", 1, 1, "blocksize mode=DCR|CRD", space_to_depth},
    {"Split", 2, 1, "axis split", split, Operator::kMany},
    {"Split", 13, 2, "axis num_outputs", split, Operator::kMany},
    {"Tile", 6, 2, "", tile},
    {"Transpose", 1, 1, "perm", transpose_input},
});

}  // namespace

Operators movement_operators() { return kMovementOperators; }

}  // namespace impasto::lowering
