// Conv and ConvTranspose.
#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/convolutions.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/conv_axes.h"
#include "passes/lowering/operators/modulation.h"

namespace impasto::lowering {
namespace {

/// The operands and the geometry of a Conv or a ConvTranspose.
struct ConvLayer {
  Value input;  ///< The input, as float32 [batch, channel, ...].
  /// The weights, as [group, output channel, input channel, ...], with channels counted within a group.
  Value weights;
  std::vector<ConvAxis> conv_axes;

  std::int64_t groups() const { return weights.shape[0]; }
  std::int64_t outputs() const { return weights.shape[0] * weights.shape[1]; }
};

/// Rejects excessive padding. Kernels load all that a window spans, which strides or dilations could make
/// huge even between tiny tensors.
std::vector<ConvAxis> with_checked_padding(std::vector<ConvAxis> conv_axes) {
  constexpr std::int64_t kAlwaysAllowed = 1024;
  for (const ConvAxis& conv_axis : conv_axes) {
    const std::int64_t limit = std::max({kAlwaysAllowed, conv_axis.input, std::int64_t{conv_axis.taps}});
    if (const int padding = std::max(conv_axis.before, conv_axis.after); padding > limit)
      fail("it pads an axis of {} by {}; the limit is {}", conv_axis.input, padding, limit);
  }
  return conv_axes;
}

ConvLayer layer_of(const Call& call, bool is_transposed) {
  const Value& x = call.input(0);
  const Value& weights = call.weights(1);
  require_rank(x, 3);
  require_same_type(x, weights);
  const std::int64_t groups = call.integer("group", 1);
  if (weights.rank() != x.rank() || groups < 1 || groups > weights.shape[0] ||
      weights.shape[0] % groups != 0) {
    fail("weights of shape {} in {} groups do not fit an input of shape {}", to_string(weights.shape), groups,
         to_string(x.shape));
  }
  const std::int64_t channels = is_transposed ? weights.shape[0] : weights.shape[1] * groups;
  if (channels != x.shape[1])
    fail("it takes {} channels, but its input has the shape {}", channels, to_string(x.shape));

  const Shape kernel(weights.shape.begin() + 2, weights.shape.end());
  const Value grouped =
      reshape(weights, joined({groups, weights.shape[0] / groups, weights.shape[1]}, kernel));
  if (is_transposed)
    return {to_float32(x), move_axis(grouped, 1, 2),
            with_checked_padding(transposed_conv_axes_of(call, x.shape, kernel))};
  return {to_float32(x), grouped, with_checked_padding(conv_axes_of(call, x.shape, kernel))};
}

// Lowering to the convolution primitive, for one or two spatial axes.

/// Whether to use the primitive. Weights that the network computes are packed in each run, which pays off
/// only on a large enough feature map.
bool suits_the_primitive(const ConvLayer& layer) {
  constexpr std::int64_t kMinPixels = 256;
  const ProgramBuilder& builder = *layer.weights.builder;
  if (layer.conv_axes.size() > 2) return false;
  const std::int64_t pixels =
      layer.conv_axes.back().output * (layer.conv_axes.size() == 2 ? layer.conv_axes[0].output : 1);
  return builder.is_constant(layer.weights) || builder.is_for_training() || pixels >= kMinPixels;
}

ConvAxis row_axis_of(const ConvLayer& layer) {
  return layer.conv_axes.size() == 2 ? layer.conv_axes[0] : ConvAxis{};
}

Value layout_of(const ConvLayer& layer) {
  return move_axis(layer.conv_axes.size() == 2 ? layer.weights : insert_axis(layer.weights, 3), 2, 4);
}

ConvParams conv_params_of(const ConvLayer& layer, bool is_transposed = false) {
  return {row_axis_of(layer), layer.conv_axes.back(), is_transposed};
}

Value as_primitive(const ConvLayer& layer, const std::vector<float>& bias, bool is_transposed = false) {
  return from_image(
      conv_forward(to_image(layer.input), layout_of(layer), conv_params_of(layer, is_transposed), bias),
      layer.input.rank());
}

/// Optimises pyramid pooling, where a pointwise convolution reads an image concatenated with channels that
/// are the same at every pixel. The contribution of those channels is computed for one pixel.
std::optional<Value> with_uniform_channels(const Call& call, const ConvLayer& layer,
                                           const std::vector<float>& bias) {
  const std::optional<Call> join = call.origin(0, "Concat");
  const auto is_point = [](const ConvAxis& conv_axis) {
    return conv_axis.taps == 1 && conv_axis.stride == 1 && conv_axis.output == conv_axis.input &&
           conv_axis.input > 1;
  };
  if (!join || join->axis(layer.input.rank()) != 1 || layer.conv_axes.size() != 2 || layer.groups() > 1 ||
      !std::ranges::all_of(layer.conv_axes, is_point)) {
    return std::nullopt;
  }
  std::vector<Value> parts = join->inputs();
  const auto is_uniform = [](const Value& part) {
    return part.count() > 0 && !varies_along(part, 2) && !varies_along(part, 3);
  };
  const bool is_first = is_uniform(parts.front());
  const Value uniform = is_first ? parts.front() : parts.back();
  const std::int64_t channels = uniform.shape[1];
  const std::int64_t others = layer.input.shape[1] - channels;
  if (!is_uniform(uniform) || others == 0) return std::nullopt;
  parts.erase(is_first ? parts.begin() : parts.end() - 1);

  const ConvLayer once{to_float32(slice(slice(uniform, 2, 0, 1), 3, 0, 1)),
                       slice(layer.weights, 2, is_first ? 0 : others, channels),
                       {ConvAxis{}, ConvAxis{}}};
  const ConvLayer rest{to_float32(concat(parts, 1)), slice(layer.weights, 2, is_first ? channels : 0, others),
                       layer.conv_axes};
  const Value share = as_primitive(once, bias);
  return as_primitive(rest, {}) + share;
}

Value as_primitives(const Call& call, const ConvLayer& layer, bool is_transposed,
                    const std::vector<float>& bias) {
  if (is_transposed) return as_primitive(layer, bias, true);
  if (std::optional<Value> result = with_uniform_channels(call, layer, bias)) return *result;
  return as_primitive(layer, bias);
}

// Lowering to im2col and a GEMM, for volumes and for computed weights on small feature maps.

Value as_im2col_gemm(const ConvLayer& layer) {
  const int rank = layer.input.rank();
  Shape before(rank);
  Shape after(rank);
  Shape extents;
  for (int axis = 2; axis < rank; ++axis) {
    before[axis] = layer.conv_axes[axis - 2].before;
    after[axis] = layer.conv_axes[axis - 2].after;
    extents.push_back(layer.conv_axes[axis - 2].output);
  }
  Value windows = pad(layer.input, before, after, Border::Constant);
  for (int axis = 2; axis < rank; ++axis) {
    const ConvAxis& conv_axis = layer.conv_axes[axis - 2];
    windows = unfold(windows, axis, {conv_axis.taps, conv_axis.output, conv_axis.stride, conv_axis.dilation});
  }
  for (int axis = 2; axis < rank; ++axis) windows = move_axis(windows, 2, windows.rank() - 1);

  const std::int64_t batch = layer.input.shape[0];
  const std::int64_t k = span_of(layer.weights.shape, 2, layer.weights.rank());
  const Value product =
      matmul(reshape(to_float32(layer.weights), {layer.groups(), layer.weights.shape[1], k}),
             reshape(windows, {batch, layer.groups(), k, element_count(extents)}));
  return reshape(product, joined({batch, layer.outputs()}, extents));
}

/// Returns the ordinary convolution that equals a transposed one: it has zeros between the inputs, and a
/// flipped kernel.
ConvLayer untransposed(ConvLayer layer) {
  for (int axis = 2; axis < layer.input.rank(); ++axis) {
    ConvAxis& conv_axis = layer.conv_axes[axis - 2];
    Value& x = layer.input;
    Shape spread = x.shape;
    spread[axis] *= conv_axis.stride;
    Shape gaps(x.rank() + 1);
    gaps[axis + 1] = conv_axis.stride - 1;
    x = reshape(pad(insert_axis(x, axis + 1), Shape(gaps.size()), gaps, Border::Constant), spread);
    layer.weights = slice(layer.weights, axis + 1, conv_axis.taps - 1, conv_axis.taps, -1);
    conv_axis.after = static_cast<int>(conv_axis.output + conv_axis.before - spread[axis]);
    conv_axis.before = static_cast<int>(conv_axis.reach() - 1 - conv_axis.before);
    conv_axis.stride = 1;
  }
  return layer;
}

template <bool is_transposed>
Value convolution(const Call& call) {
  ConvLayer layer = layer_of(call, is_transposed);
  const std::optional<ModulatedWeights> modulated = as_modulated(layer.weights);
  const int rank = layer.input.rank();
  if (modulated) {
    layer.weights = modulated->constant;
    for (const Value& factors : modulated->input_factors)
      layer.input = layer.input * along_axis(factors, 1, rank);
  }
  const Value bias = call.has_input(2) ? to_float32(call.input(2))
                                       : filled(call.builder(), DataType::Float32, {layer.outputs()}, 0);
  if (bias.count() != layer.outputs()) fail("it has {} biases for {} outputs", bias.count(), layer.outputs());

  const bool holds_bias = !modulated && suits_the_primitive(layer) && call.builder().is_constant(bias);
  Value result =
      modulated && suits_the_primitive(layer) ? as_primitive(layer, {}, is_transposed)
      : suits_the_primitive(layer)
          ? as_primitives(call, layer, is_transposed, holds_bias ? read<float>(bias) : std::vector<float>())
          : as_im2col_gemm(is_transposed ? untransposed(layer) : layer);
  if (modulated) {
    for (const Value& factors : modulated->output_factors) result = result * along_axis(factors, 1, rank);
  }
  if (!holds_bias && call.has_input(2)) result = result + along_axis(bias, 1, rank);
  return cast(result, call.input(0).type);
}

constexpr auto kConvolutionOperators = std::to_array<Operator>({
    {"Conv", 1, 3, "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape pads strides",
     convolution<false>},
    {"ConvTranspose", 1, 3,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape output_padding output_shape "
     "pads strides",
     convolution<true>},
});

}  // namespace

Operators convolution_operators() { return kConvolutionOperators; }

}  // namespace impasto::lowering
