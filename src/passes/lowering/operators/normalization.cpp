// Normalisation operators.
#include "passes/lowering/operators/normalization.h"

#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

using Kind = Reduce::Kind;

float epsilon_of(const Call& call) { return call.float32("epsilon", 1e-5F); }

/// Returns an input that has one number for each of `count` channels or groups, as a vector.
Value parameters(const Call& call, int index, std::int64_t count, DataType type = DataType::Float32) {
  const Value& given = call.input(index);
  if (given.count() != count) fail("its input {} has {} numbers, not {}", index + 1, given.count(), count);
  return cast(reshape(given, {count}), type);
}

/// Views [batch, channel, ...] as an image, for statistics over all axes after the first two.
Value as_image(const Value& x) {
  if (x.rank() == 4) return to_image(x);
  return to_image(reshape(x, {x.shape[0], x.shape[1], span_of(x.shape, 2, x.rank())}));
}

/// Applies a scale and a shift of the shape [batch or 1, channel] to [batch, channel, ...].
Value scaled_and_shifted(const Value& x, const ScaleAndShift& factors) {
  const Shape shape = joined(factors.scale.shape, Shape(x.rank() - 2, 1));
  return x * reshape(factors.scale, shape) + reshape(factors.shift, shape);
}

/// Normalises `x` by the statistics of `image`, which is a view of the same elements.
Value normalized_by(const Call& call, const Value& x, const Value& image) {
  const std::int64_t channels = x.shape[1];
  // A single pixel is its own mean. Its gradient would be the rounding error of two large terms that cancel.
  if (call.builder().is_for_training() && image.shape[Row] * image.shape[Column] == 1)
    return expand(along_axis(parameters(call, 2, channels), 1, x.rank()), x.shape);
  return scaled_and_shifted(x, instance_norm_stats(image, parameters(call, 1, channels),
                                                   parameters(call, 2, channels), epsilon_of(call)));
}

/// Computes a group norm. `gamma` and `beta` have a number for each channel.
Value normalized_in_groups(const Value& x, std::int64_t groups, const Value& gamma, const Value& beta,
                           float epsilon) {
  const Value image = as_image(to_float32(x));
  const auto group_size = static_cast<int>(x.shape[1] / groups);
  return cast(scaled_and_shifted(to_float32(x), instance_norm_stats(image, gamma, beta, epsilon, group_size)),
              x.type);
}

/// Returns an input that has one number for each group, with one for each channel.
Value group_parameters(const Call& call, int index, std::int64_t groups, std::int64_t channels) {
  return reshape(expand(insert_axis(parameters(call, index, groups), 1), {groups, channels / groups}),
                 {channels});
}

/// PyTorch exports a group norm as an instance norm between two reshapes, and then its gamma and beta.
struct ExportedGroupNorm {
  /// Matches the norm if `reshaping`, whose result has `shape`, is the second reshape.
  static std::optional<ExportedGroupNorm> before(const Call& reshaping, const Shape& shape) {
    const std::optional<Call> norm = reshaping.origin(0, "InstanceNormalization");
    const std::optional<Call> grouping = norm ? norm->origin(0, "Reshape") : std::nullopt;
    if (!grouping) return std::nullopt;
    const Value& x = grouping->input(0);
    const Shape& grouped = norm->input(0).shape;
    if (x.shape != shape || x.rank() < 3 || x.count() == 0 || shape[0] != grouped[0] ||
        shape[1] % grouped[1] != 0)
      return std::nullopt;
    return ExportedGroupNorm{x, grouped[1], group_parameters(*norm, 1, grouped[1], shape[1]),
                             group_parameters(*norm, 2, grouped[1], shape[1]), epsilon_of(*norm)};
  }

  Value lowered() const { return normalized_in_groups(x, groups, gamma, beta, epsilon); }

  Value x;
  std::int64_t groups;
  Value gamma;
  Value beta;
  float epsilon;
};

Value instance_norm(const Call& call) {
  const Value x = to_float32(call.input(0));
  require_rank(x, 2);
  return cast(normalized_by(call, x, as_image(x)), call.input(0).type);
}

Value group_norm(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const std::int64_t channels = x.shape[1];
  const std::int64_t groups = call.integer("num_groups");
  if (groups < 1 || channels % groups != 0) fail("{} channels do not make {} groups", channels, groups);
  // Before opset 21, the channels of a group share their parameters.
  const auto per_channel = [&](int index) {
    return call.opset() < 21 ? group_parameters(call, index, groups, channels)
                             : parameters(call, index, channels);
  };
  return normalized_in_groups(x, groups, per_channel(1), per_channel(2), epsilon_of(call));
}

/// Sets the outputs with the running statistics and, in old opsets, those of this batch. They cost nothing if
/// nothing reads them.
void set_training_outputs(const Call& call, const Value& x) {
  const std::int64_t channels = x.shape[1];
  std::vector<int> axes = axis_range(2, x.rank());
  axes.push_back(0);
  const Value mean = reduce(Kind::Mean, x, axes);
  const Value centered = x - mean;
  const std::array measured{reshape(mean, {channels}),
                            reshape(reduce(Kind::Mean, centered * centered, axes), {channels})};
  const double momentum = call.float32("momentum", 0.9F);
  for (const int i : {0, 1}) {
    call.set_output(1 + i, parameters(call, 3 + i, channels) * momentum + measured[i] * (1 - momentum));
    call.set_output(3 + i, measured[i]);
  }
}

/// Lowers a batch norm in training mode, as pix2pix runs it: with the statistics of the batch, not the stored
/// ones.
Value training_batch_norm(const Call& call) {
  if (!call.flag("spatial", true)) fail("training needs spatial statistics");
  const Value x = to_float32(call.input(0));
  if (call.output_count() > 1) set_training_outputs(call, x);
  const Value planes = as_image(x);
  const Value image = reshape(
      planes, {1, planes.shape[Batch] * planes.shape[Row], planes.shape[Column], planes.shape[Channel]});
  return cast(normalized_by(call, x, image), call.input(0).type);
}

Value batch_norm(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const bool gives_statistics =
      call.has_output(1) || call.has_output(2) || call.has_output(3) || call.has_output(4);
  if (call.flag("training_mode", gives_statistics)) return training_batch_norm(call);
  if (gives_statistics) fail("only in training does it give statistics");

  Shape shape(x.shape.begin() + 1, x.shape.end());
  if (call.flag("spatial", true)) std::fill(shape.begin() + 1, shape.end(), 1);
  const auto stored = [&](int index) { return parameters(call, index, element_count(shape), x.type); };
  const Value scale = call.from_parameters(
      "scale", shape, [&] { return stored(1) / map(Op::Sqrt, stored(4) + epsilon_of(call)); });
  const Value shift = call.from_parameters(
      "shift", shape, [&] { return stored(2) - stored(3) * reshape(scale, {scale.count()}); });
  return x * scale + shift;
}

/// Returns the reciprocal of the root mean square.
Value inverse_rms(const Call& call, const Value& x, const std::vector<int>& axes) {
  return 1 / map(Op::Sqrt, reduce(Kind::Mean, x * x, axes) + epsilon_of(call));
}

std::vector<int> trailing_axes(const Call& call) {
  const int rank = call.input(0).rank();
  return axis_range(call.axis(rank, -1), rank);
}

/// Returns the input in the type that `stash_type` requests for the statistics, or in a wider one.
Value stashed(const Call& call) {
  const bool is_float64 = call.type("stash_type", DataType::Float32) == DataType::Float64;
  return is_float64 ? cast(call.input(0), DataType::Float64) : call.input(0);
}

/// Normalises over the trailing axes, without gamma or beta. Fusion puts those back into the step.
Value normalized_rows(const Call& call, bool centers) {
  const Value x = stashed(call);
  const std::vector<int> axes = trailing_axes(call);
  if (x.type == DataType::Float32 && !call.has_output(1) && !call.has_output(2)) {
    const Shape rows =
        joined({x.shape.begin(), x.shape.begin() + axes[0]}, {span_of(x.shape, axes[0], x.rank())});
    return reshape(layer_norm(reshape(x, rows), axes[0], centers, epsilon_of(call)), x.shape);
  }
  if (!centers) return x * inverse_rms(call, x, axes);
  const Value mean = reduce(Kind::Mean, x, axes);
  const Value centered = x - mean;
  const Value scale = inverse_rms(call, centered, axes);
  call.set_output(1, mean);
  call.set_output(2, scale);
  return centered * scale;
}

Value layer_normalization(const Call& call) {
  const Value& x = call.input(0);
  Value result = cast(normalized_rows(call, true), x.type) * expand(call.input(1), x.shape);
  return call.has_input(2) ? result + expand(call.input(2), x.shape) : result;
}

Value rms_normalization(const Call& call) {
  const Value& gain = call.input(1);
  return cast(normalized_rows(call, false), gain.type) * expand(gain, call.input(0).shape);
}

Value lp_norm(const Call& call) {
  const Value& x = call.input(0);
  const int axis = call.axis(x.rank(), -1);
  const std::int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) fail("its p is {}, not 1 or 2", order);
  const Value sum = reduce(Kind::Sum, order == 1 ? map(Op::Abs, x) : x * x, {axis});
  return x / select(map(Op::Equal, sum, 0), 1, order == 1 ? sum : map(Op::Sqrt, sum));
}

/// Lowers MeanVarianceNormalization. Before opset 9 it was experimental, and had two flags instead of axes.
Value mean_variance_norm(const Call& call) {
  const Value& x = call.input(0);
  std::vector<int> axes = call.opset() < 9 ? axis_range(call.flag("across_channels") ? 1 : 2, x.rank())
                                           : resolve_axes(call.integers("axes", Shape{0, 2, 3}), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  Value centered = x - reduce(Kind::Mean, x, axes);
  if (!call.flag("normalize_variance", true)) return centered;
  return centered /
         (map(Op::Sqrt, reduce(Kind::Mean, centered * centered, axes)) + call.float32("epsilon", 1e-9F));
}

/// Lowers LRN, which scales each value by the energy of the neighbouring channels.
Value local_response_norm(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const std::int64_t size = call.integer("size");
  if (size < 1) fail("its size is {}", size);
  Shape before(x.rank());
  Shape after(x.rank());
  before[1] = (size - 1) / 2;
  after[1] = size / 2;
  const Value neighbours =
      unfold(pad(x * x, before, after, Border::Constant), 1, {.taps = size, .count = x.shape[1]});
  const Value energy = reshape(reduce(Kind::Mean, neighbours, {x.rank()}), x.shape);
  return x * map(Op::Pow, energy * call.float32("alpha", 1e-4F) + call.float32("bias", 1),
                 -call.float32("beta", 0.75F));
}

// ONNX Runtime writes LayerNormalization into files from before opset 17, which introduced it.
constexpr auto kNormalizationOperators = std::to_array<Operator>({
    {"BatchNormalization", 7, 5, "epsilon momentum spatial", batch_norm, 5},
    {"BatchNormalization", 14, 5, "epsilon momentum training_mode", batch_norm, 3},
    {"GroupNormalization", 18, 3, "epsilon num_groups stash_type=<type>", group_norm},
    {"InstanceNormalization", 1, 3, "epsilon", instance_norm},
    {"LayerNormalization", 1, 3, "axis epsilon stash_type=<type>", layer_normalization, 3},
    {"LpNormalization", 1, 1, "axis p", lp_norm},
    {"LRN", 1, 1, "alpha beta bias size", local_response_norm},
    {"MeanVarianceNormalization", 1, 1, "across_channels normalize_variance", mean_variance_norm},
    {"MeanVarianceNormalization", 9, 1, "axes epsilon", mean_variance_norm},
    {"RMSNormalization", 23, 2, "axis epsilon stash_type=<type>", rms_normalization},
});

}  // namespace

std::optional<Value> exported_group_norm(const Call& reshaping, const Shape& shape) {
  const std::optional<ExportedGroupNorm> norm = ExportedGroupNorm::before(reshaping, shape);
  return norm ? std::optional(norm->lowered()) : std::nullopt;
}

std::optional<Value> exported_affine_group_norm(const Call& sum) {
  const std::optional<Call> product = sum.origin(0, "Mul");
  const std::optional<Call> reshaping = product ? product->origin(0, "Reshape") : std::nullopt;
  if (!reshaping) return std::nullopt;
  std::optional<ExportedGroupNorm> norm = ExportedGroupNorm::before(*reshaping, product->input(0).shape);
  if (!norm || norm->x.type != DataType::Float32) return std::nullopt;
  Shape per_channel(norm->x.rank() - 1, 1);
  per_channel[0] = norm->x.shape[1];
  if (product->input(1).shape != per_channel || sum.input(1).shape != per_channel) return std::nullopt;
  const Value gamma = parameters(*product, 1, per_channel[0]);
  norm->gamma = norm->gamma * gamma;
  norm->beta = norm->beta * gamma + parameters(sum, 1, per_channel[0]);
  return norm->lowered();
}

Operators normalization_operators() { return kNormalizationOperators; }

}  // namespace impasto::lowering
