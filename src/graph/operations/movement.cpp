#include "graph/operations/movement.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/layout.h"

namespace impasto {
namespace {

/// A common refinement of two shapes, which splits the axes of both. `targets` holds the axis of the second
/// shape that each of its own is part of.
struct Refinement {
  Shape shape;
  AxisOrder targets;
};

std::optional<Refinement> common_refinement(Shape from, Shape to) {
  Refinement result;
  for (std::size_t source = 0, target = 0; source < from.size() && target < to.size();) {
    const std::int64_t extent = std::min(from[source], to[target]);
    if (std::max(from[source], to[target]) % extent != 0) return std::nullopt;
    if (extent > 1) {
      result.shape.push_back(extent);
      result.targets.push_back(static_cast<int>(target));
    }
    if ((from[source] /= extent) == 1) ++source;
    if ((to[target] /= extent) == 1) ++target;
  }
  if (result.shape.size() > kMaxRank) return std::nullopt;
  return result;
}

}  // namespace

Value expand(const Value& x, const Shape& shape) {
  element_count(shape);  // This throws if the shape is invalid or too large.
  return x.with(broadcast(x, shape));
}

Value insert_axis(const Value& x, int axis) {
  Shape shape = x.shape;
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value move_axis(const Value& x, int from, int to) {
  AxisOrder order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value along_axis(const Value& row, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = row.count();
  return reshape(row, shape);
}

Value unfold(const Value& x, int axis, const Windows& windows) {
  Value result = slice(x, axis, 0, windows.count, windows.stride);
  result.shape.push_back(windows.taps);
  result.strides.push_back(x.strides[axis] * windows.dilation);
  element_count(result.shape);  // This throws if the shape is too large.
  return result;
}

Value reshape(const Value& x, const Shape& shape) {
  if (shape == x.shape) return x;
  if (element_count(shape) != x.count())
    fail("shape {} cannot become {}", to_string(x.shape), to_string(shape));
  if (std::optional<View> view = reshaped(x, shape)) return x.with(std::move(*view));

  // A single strided copy needs a shape under which both sides are views. A row-major result can be viewed
  // under any shape.
  const std::optional<Refinement> common = common_refinement(x.shape, shape);
  const Value source = common ? x.with(*reshaped(x, common->shape)) : x;
  Value output = x.builder->allocate(x.type, shape,
                                     common ? order_of_merge(source, common->targets, shape) : AxisOrder{});
  x.builder->emit(Elementwise{.inputs = {source}, .output = *reshaped(output, source.shape)});
  return output;
}

Value concat(std::vector<Value> parts, int axis) {
  Shape shape = parts[0].shape;
  std::int64_t extent = 0;
  for (const Value& part : parts) {
    require_same_type(part, parts[0]);
    if (part.rank() == parts[0].rank()) shape[axis] = part.shape[axis];
    if (part.shape != shape) {
      fail("shapes {} and {} cannot be joined along axis {}", to_string(parts[0].shape),
           to_string(part.shape), axis);
    }
    extent += shape[axis];
    element_count({extent});  // This throws before the sum can overflow.
  }
  shape[axis] = extent;
  if (element_count(shape) == 0) return filled(*parts[0].builder, parts[0].type, shape, 0);
  std::erase_if(parts, [](const Value& part) { return part.count() == 0; });
  if (parts.size() == 1) return parts[0];

  // Along an axis on which all parts are broadcast constants, the result is stored once and broadcast too.
  ProgramBuilder& builder = *parts[0].builder;
  Shape stored = shape;
  for (int other = 0; other < std::ssize(shape); ++other) {
    const auto repeats = [&](const Value& part) {
      return builder.is_constant(part) && !varies_along(part, other);
    };
    if (other == axis || !std::ranges::all_of(parts, repeats)) continue;
    stored[other] = 1;
    for (Value& part : parts) part.shape[other] = 1;
  }
  const Value output = builder.allocate(parts[0].type, stored, order_of_concat(parts, axis, stored));
  builder.emit(Concat{{parts.begin(), parts.end()}, axis, output});
  return stored == shape ? output : expand(output, shape);
}

Value pad(const Value& x, const Shape& before, const Shape& after, Border border, double constant) {
  Value kept = x;
  Shape shape = x.shape;
  Shape offsets(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t extent = x.shape[axis];
    const auto is_too_large = [](std::int64_t amount) {
      return amount > kMaxElements || amount < -kMaxElements;
    };
    if (is_too_large(before[axis]) || is_too_large(after[axis]) || extent + before[axis] + after[axis] < 0) {
      fail("an axis of extent {} cannot be padded by {} and {}", extent, before[axis], after[axis]);
    }
    const std::int64_t start = std::clamp<std::int64_t>(-before[axis], 0, extent);
    kept = slice(kept, axis, start, std::clamp(extent + after[axis], start, extent) - start);
    shape[axis] += before[axis] + after[axis];
    offsets[axis] = std::max<std::int64_t>(before[axis], 0);
  }
  if (kept.shape == shape) return kept;
  if (kept.count() == 0 && border == Border::Constant) return filled(*x.builder, x.type, shape, constant);
  Value output = x.builder->allocate(x.type, shape, order_following({&kept, 1}, shape));
  x.builder->emit(Pad{kept, offsets, border, constant, output});
  return output;
}

}  // namespace impasto
