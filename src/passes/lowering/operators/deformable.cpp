// DeformConv. A GridSample reads the input at the offset taps, and a GEMM with the weights sums the samples.
#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"
#include "passes/lowering/operators/conv_axes.h"

namespace impasto::lowering {
namespace {

/// Lowers one DeformConv. In the shapes below, `image` counts each offset group of each image, and
/// `output...` are the spatial axes of the result.
class DeformableConvolution {
 public:
  explicit DeformableConvolution(const Call& call)
      : call_(call),
        x_(to_float32(call.input(0))),
        groups_(call.integer("group", 1)),
        offset_groups_(call.integer("offset_group", 1)) {
    const Shape& weights = call.weights(1).shape;
    require_rank(x_, 3);
    const auto divides = [](std::int64_t count, std::int64_t extent) {
      return count > 0 && extent % count == 0;
    };
    if (std::ssize(weights) != x_.rank() || x_.count() == 0 || !divides(groups_, weights[0]) ||
        !divides(groups_, x_.shape[1]) || weights[1] != x_.shape[1] / groups_ ||
        !divides(offset_groups_, x_.shape[1])) {
      fail("weights of shape {} in {} groups and {} offset groups do not fit an input of shape {}",
           to_string(weights), groups_, offset_groups_, to_string(x_.shape));
    }
    conv_axes_ = conv_axes_of(call, x_.shape, {weights.begin() + 2, weights.end()});
    taps_ = span_of(weights, 2, x_.rank());
    for (const ConvAxis& conv_axis : conv_axes_) extents_.push_back(conv_axis.output);
  }

  Value result() const {
    const Value weights = call_.from_inputs("weights", {1}, [&] { return weights_by_tap(); });
    const std::int64_t chunk = taps_per_gemm();
    std::optional<Value> sum;
    for (std::int64_t first = 0; first < taps_; first += chunk) {
      const std::int64_t count = std::min(chunk, taps_ - first);
      const Value matrices = transpose(merge_with_next(slice(weights, 2, first, count), 2), {0, 2, 1});
      const Value product = multiply(samples(first, count), matrices);
      sum = sum ? *sum + product : product;
    }
    if (!call_.has_input(3)) return *sum;
    return *sum + expand(along_axis(to_float32(call_.input(3)), 1, sum->rank()), sum->shape);
  }

 private:
  int axes() const { return static_cast<int>(conv_axes_.size()); }

  /// Returns the number of taps in each GEMM. The samples of all taps can be 49 times the size of the input,
  /// so large layers take a few taps at a time. K stays large enough to outweigh the pass that adds up the
  /// results.
  std::int64_t taps_per_gemm() const {
    constexpr std::int64_t kSampleBudget = 1 << 23;
    constexpr std::int64_t kMinK = 512;
    const std::int64_t per_tap = element_count(joined({x_.shape[0], x_.shape[1]}, extents_));
    const std::int64_t max_taps = std::max(kSampleBudget / per_tap, divide_up(kMinK, x_.shape[1]));
    return divide_up(taps_, divide_up(taps_, max_taps));
  }

  /// Returns the weights as [group, output channel, tap, input channel], with channels counted within a
  /// group.
  Value weights_by_tap() const {
    const Value weights = to_float32(call_.input(1));
    const Shape shape{groups_, weights.shape[0] / groups_, weights.shape[1], taps_};
    return contiguous(transpose(reshape(weights, shape), {0, 1, 3, 2}));
  }

  /// Returns an input that has `numbers` channels for each tap, as [image, output..., tap, number].
  Value per_tap(int index, std::int64_t numbers, std::string_view what) const {
    const Value& given = call_.input(index);
    const Shape shape = joined({x_.shape[0], element_count({offset_groups_, taps_, numbers})}, extents_);
    if (given.shape != shape)
      fail("its {} has the shape {}, not {}", what, to_string(given.shape), to_string(shape));
    const Value split =
        reshape(to_float32(given), joined({x_.shape[0] * offset_groups_, taps_, numbers}, extents_));
    return move_axis(move_axis(split, 1, axes() + 2), 1, axes() + 2);
  }

  /// Returns the normalised coordinates, from -1 to 1, at which these taps sample along one axis, as [image,
  /// output..., tap, 1].
  Value sample_coordinates(int axis, std::int64_t first, std::int64_t count) const {
    const ConvAxis& conv_axis = conv_axes_[axis];
    std::int64_t inner_taps = 1;
    for (int inner = axis + 1; inner < axes(); ++inner) inner_taps *= conv_axes_[inner].taps;
    const int tap_axis = axes() + 1;
    const Value tap = map(
        Op::Remainder, slice(iota(call_.builder(), taps_), 0, first, count) / static_cast<double>(inner_taps),
        conv_axis.taps);
    const Value start = iota(call_.builder(), conv_axis.output) * conv_axis.stride - conv_axis.before;
    const Value unmoved = along_axis(start, 1 + axis, tap_axis + 2) +
                          along_axis(tap * conv_axis.dilation, tap_axis, tap_axis + 2);
    const Value offset =
        slice(slice(per_tap(2, axes(), "offset"), tap_axis, first, count), tap_axis + 1, axis, 1);
    const auto extent = static_cast<double>(conv_axis.input);
    return (offset + (cast(unmoved, DataType::Float32) + (1 - extent) / 2)) * (2 / extent);
  }

  /// Returns the modulated samples of these taps, as [batch, output..., tap, channel].
  Value samples(std::int64_t first, std::int64_t count) const {
    std::vector<Value> coordinates;  // A grid lists the innermost axis first.
    for (int axis = axes() - 1; axis >= 0; --axis)
      coordinates.push_back(sample_coordinates(axis, first, count));
    // For GridSample, the taps of an output are neighbouring pixels of a wider image.
    const Value grid = merge_with_next(concat(coordinates, axes() + 2), axes());
    const Value images = merge_with_next(split_axis(x_, 1, offset_groups_, x_.shape[1] / offset_groups_), 0);
    const Value sampled = move_axis(lower_as(call_, "GridSample", {images, grid}), 1, axes() + 1);
    Value result = split_axis(sampled, axes(), extents_.back(), count);
    if (call_.has_input(4)) result = result * slice(per_tap(4, 1, "mask"), axes() + 1, first, count);
    const Value by_group = move_axis(split_axis(result, 0, x_.shape[0], offset_groups_), 1, axes() + 2);
    return merge_with_next(contiguous(by_group), axes() + 2);
  }

  /// Multiplies the samples by `matrices`, which are [group, tap and input channel, output channel]. Returns
  /// [batch, output channel, output...].
  Value multiply(const Value& samples, const Value& matrices) const {
    if (groups_ == 1)
      return move_axis(matmul(merge_with_next(samples, axes() + 1), pick(matrices, 0, 0)), axes() + 1, 1);
    const std::int64_t pixels = element_count(extents_);
    const Value grouped =
        reshape(samples, {x_.shape[0], pixels, samples.shape[axes() + 1], groups_, x_.shape[1] / groups_});
    const Value product = matmul(merge_with_next(contiguous(move_axis(grouped, 3, 1)), 3), matrices);
    return reshape(transpose(product, {0, 1, 3, 2}),
                   joined({x_.shape[0], groups_ * matrices.shape[2]}, extents_));
  }

  const Call& call_;
  Value x_;
  std::int64_t groups_;
  std::int64_t offset_groups_;
  std::vector<ConvAxis> conv_axes_;
  std::int64_t taps_ = 1;
  Shape extents_;  ///< The extents of the result's spatial axes.
};

Value deformable_convolution(const Call& call) {
  return cast(DeformableConvolution(call).result(), call.input(0).type);
}

constexpr auto kDeformableOperators = std::to_array<Operator>({
    {"DeformConv", 19, 5, "dilations group kernel_shape offset_group pads strides", deformable_convolution},
});

}  // namespace

Operators deformable_operators() { return kDeformableOperators; }

}  // namespace impasto::lowering
