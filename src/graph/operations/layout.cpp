#include "graph/operations/layout.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace impasto {
namespace {

/// Models index images as NCHW.
constexpr int kModelChannel = 1;

AxisOrder model_image_order(const ProgramBuilder& builder, const Shape& shape) {
  constexpr std::array<int, 4> kModelAxes{0, 2, 3, kModelChannel};
  AxisOrder order = builder.image_order(shape[kModelChannel]);
  for (int& axis : order) axis = kModelAxes[axis];
  return order;
}

/// Sorts by stride the axes along which the view varies. The others imply no order, and keep their positions.
AxisOrder order_of(const View& view) {
  AxisOrder varying = memory_order(view);
  std::erase_if(varying, [&](int axis) { return !varies_along(view, axis); });
  AxisOrder order(view.rank());
  auto next = varying.begin();
  for (int axis = 0; axis < view.rank(); ++axis) order[axis] = varies_along(view, axis) ? *next++ : axis;
  return order;
}

bool is_channels_last(const View& view) {
  const auto is_outside = [&](int axis) {
    return std::abs(view.strides[axis]) > std::abs(view.strides[kModelChannel]);
  };
  if (view.rank() != 4 || !varies_along(view, kModelChannel)) return false;
  const bool has_rows = varies_along(view, 2);
  const bool has_columns = varies_along(view, 3);
  return (has_rows || has_columns) && (!has_rows || is_outside(2)) && (!has_columns || is_outside(3));
}

}  // namespace

AxisOrder order_following(std::span<const Value> inputs, const Shape& shape) {
  if (shape.size() < 2) return {};
  const ProgramBuilder& builder = *inputs[0].builder;
  const Value& lead = *std::ranges::max_element(inputs, {}, [&](const Value& input) {
    return std::tuple(!builder.is_constant(input), distinct_count(input), !builder.is_input(input),
                      is_channels_last(input));
  });
  if (builder.is_constant(lead)) return {};
  if (shape.size() == 4) {
    const auto grows_along = [&](int axis) { return shape[axis] > 1 && !varies_along(lead, axis); };
    if (grows_along(kModelChannel) || (is_channels_last(lead) && (grows_along(2) || grows_along(3)))) {
      return model_image_order(builder, shape);
    }
  }
  return order_of(lead);
}

AxisOrder order_of_concat(std::span<const Value> parts, int axis, const Shape& shape) {
  // Images with few channels may be planar. Other tensors of four axes, such as attention windows, have more.
  const auto has_few_channels = [](const Value& part) {
    return part.shape[kModelChannel] <= kMaxStridedChannels;
  };
  const bool joins_channels =
      shape.size() == 4 && axis == kModelChannel &&
      (std::ranges::any_of(parts, is_channels_last) || std::ranges::all_of(parts, has_few_channels));
  return joins_channels ? model_image_order(*parts[0].builder, shape) : order_following(parts, shape);
}

AxisOrder order_of_merge(const Value& source, const AxisOrder& targets, const Shape& shape) {
  View merged{.shape = shape, .strides = Strides(shape.size(), 0)};
  for (int axis = 0; axis < source.rank(); ++axis) {
    std::int64_t& stride = merged.strides[targets[axis]];
    stride = std::max(stride, std::abs(source.strides[axis]));
  }
  return is_channels_last(merged) ? model_image_order(*source.builder, shape) : order_of(merged);
}

}  // namespace impasto
