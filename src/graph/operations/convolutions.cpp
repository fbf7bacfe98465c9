#include "graph/operations/convolutions.h"

#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"

namespace impasto {
namespace {

PolyphaseAxis polyphase_axis_of(const ConvAxis& conv_axis) {
  return {conv_axis.taps, conv_axis.stride, conv_axis.dilation, {-conv_axis.before}};
}

/// The polyphase decomposition of one axis of a transposed convolution: an ordinary convolution for each
/// output position within a stride.
struct Phases {
  PolyphaseAxis window;
  std::vector<ConvWeights::TapSums> taps;
};

/// Decomposes one axis. Output `q * stride + phase` reads the input `q + (phase + before - k * dilation) /
/// stride` with the tap `k`, wherever that division is exact.
Phases phases_of(const ConvAxis& conv_axis) {
  const int common = std::gcd(conv_axis.stride, conv_axis.dilation);
  const int taps = divide_up(conv_axis.taps, conv_axis.stride / common);
  Phases phases{{.taps = taps, .dilation = conv_axis.dilation / common, .origins = {}}};
  for (int phase = 0; phase < conv_axis.stride; ++phase) {
    ConvWeights::TapSums& tap_sums = phases.taps.emplace_back();
    int& origin = phases.window.origins.emplace_back();
    for (int tap = conv_axis.taps - 1; tap >= 0; --tap) {
      const int distance = phase + conv_axis.before - tap * conv_axis.dilation;
      if (distance % conv_axis.stride != 0) continue;
      if (tap_sums.empty()) origin = distance / conv_axis.stride;
      tap_sums.push_back({tap});
    }
    tap_sums.resize(taps);
  }
  return phases;
}

Convolution phased_convolution(const ConvWeights& filter, const ConvParams& params) {
  constexpr std::int64_t kMaxPhases = 1 << 12;
  constexpr std::int64_t kMaxWeights = std::int64_t{1} << 30;
  const std::int64_t count = std::int64_t{params.rows.stride} * params.columns.stride;
  if (count > kMaxPhases) fail("its strides multiply to {}; the limit is {}", count, kMaxPhases);
  Phases rows = phases_of(params.rows);
  Phases columns = phases_of(params.columns);
  const ConvWeights::Extents& extents = filter.extents();
  if (element_count({count, extents.outputs, rows.window.taps, columns.window.taps, extents.inputs}) >
      kMaxWeights)
    fail("it has too many weights for its strides");
  return {.rows = std::move(rows.window),
          .columns = std::move(columns.window),
          .filter = filter.phased(std::move(rows.taps), std::move(columns.taps))};
}

/// Makes the input channels of large weights contiguous. Kernels pack computed weights in every run, and the
/// transposition is much faster as a step of its own.
Value with_contiguous_inputs(const Value& weights) {
  constexpr std::int64_t kFewWeights = 1 << 14;
  if (weights.strides.back() == 1 || weights.count() < kFewWeights) return weights;
  Value copy = weights.builder->allocate(weights.type, weights.shape);
  weights.builder->emit(Elementwise{.inputs = {weights}, .output = copy});
  return copy;
}

/// Computes a depthwise weight gradient as one reduction for each tap. A GEMM with M = N = 1 would leave most
/// vector lanes empty.
Value depthwise_backward_weights(const Value& image, const Value& gradient, const ConvParams& params) {
  const auto after = [](const ConvAxis& conv_axis) {
    return (conv_axis.output - 1) * conv_axis.stride + conv_axis.reach() - conv_axis.before - conv_axis.input;
  };
  const auto& [rows, columns, is_transposed] = params;
  const Value padded =
      pad(image, {0, rows.before, columns.before, 0}, {0, after(rows), after(columns), 0}, Border::Constant);
  std::vector<Value> taps;
  for (std::int64_t row = 0; row < rows.taps; ++row) {
    const Value band = slice(padded, Row, row * rows.dilation, rows.output, rows.stride);
    for (std::int64_t column = 0; column < columns.taps; ++column) {
      const Value seen = slice(band, Column, column * columns.dilation, columns.output, columns.stride);
      taps.push_back(reduce(Reduce::Kind::Sum, seen * gradient, {Batch, Row, Column}));
    }
  }
  return reshape(move_axis(concat(taps, Column), Channel, 0),
                 {image.shape[Channel], 1, rows.taps, columns.taps, 1});
}

}  // namespace

Value conv_forward(const Value& image, const Value& weights, const ConvParams& params,
                   const std::vector<float>& bias) {
  std::optional<ComputedWeights> computed;
  if (image.builder->is_for_training() || !image.builder->is_constant(weights))
    computed = {with_contiguous_inputs(to_float32(weights)), params};
  const ConvWeights filter = computed ? ConvWeights(computed->view) : constant_weights(weights);
  Convolution conv = params.is_transposed ? phased_convolution(filter, params)
                                          : Convolution{.rows = polyphase_axis_of(params.rows),
                                                        .columns = polyphase_axis_of(params.columns),
                                                        .filter = filter};
  conv.groups = static_cast<int>(weights.shape[0]);
  conv.computed = std::move(computed);
  for (int phase = 0; phase < conv.phases(); ++phase)
    conv.bias.insert(conv.bias.end(), bias.begin(), bias.end());
  return convolve(image, std::move(conv), params.rows.output, params.columns.output);
}

Value conv_backward_weights(const Value& image, const Value& gradient, const ConvParams& params,
                            std::int64_t groups) {
  const Shape shape{groups, gradient.shape[Channel] / groups, params.rows.taps, params.columns.taps,
                    image.shape[Channel] / groups};
  if (groups > 1 && shape[1] == 1 && shape[4] == 1)
    return depthwise_backward_weights(image, gradient, params);
  ProgramBuilder& builder = *image.builder;
  const Value input = builder.interleaved(image);
  Value output = builder.allocate(DataType::Float32, shape);
  builder.emit(ConvBackwardWeights{input, gradient, params.rows, params.columns, output});
  return output;
}

}  // namespace impasto
