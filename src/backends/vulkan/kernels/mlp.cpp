#include "backends/vulkan/kernels/mlp.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "backends/vulkan/kernels/conv_sources.h"
#include "base/elements.h"

namespace impasto::vulkan {
namespace {

/// The most input channels, and the most output channels, that a unit holds at once.
constexpr int kMaxHeldChannels = 64;

/// Packs the filter's outputs in `order` as whole fp16 matrices, with `inputs` along K. An output of -1 is
/// zeros.
std::vector<Half> as_matrices(const ConvWeights& filter, std::span<const int> order, int inputs,
                              const MatrixShape& matrix) {
  std::vector<Half> packed(order.size() * inputs, Half(0.0F));
  std::vector<float> weights(filter.extents().inputs);
  for (int column = 0; column < std::ssize(order); ++column) {
    if (order[column] < 0) continue;
    filter.read(order[column], weights);
    require_fp16_range(weights);
    for (int k = 0; k < std::ssize(weights); ++k) {
      const int fragment = column / matrix.n * (inputs / matrix.k) + k / matrix.k;
      packed[(fragment * matrix.n + column % matrix.n) * matrix.k + k % matrix.k] = Half(weights[k]);
    }
  }
  return packed;
}

bool has_fragment_order(Arithmetic arithmetic, const Gpu& gpu) {
  return arithmetic == Arithmetic::Matrices && gpu.streams_weights();
}

int hidden_steps(const Convolution& conv) {
  return divide_up(conv.filter.extents().inputs, shader::kHiddenStep);
}
int active_slots(const Convolution& conv) { return is_bottleneck(conv) ? hidden_steps(conv) : 1; }

/// Returns a block whose units each have all the columns of their pixels.
BlockShape mlp_block(const Convolution& conv, Arithmetic arithmetic, const Gpu& gpu) {
  constexpr int kSubgroups = 4;
  const int columns = std::min(conv.output_channels(), kMaxHeldChannels);
  if (arithmetic == Arithmetic::Matrices) {
    const auto [m, n, k] = gpu.matrix;
    const int fragments_m = gpu.repeats_matrix_operands || is_bottleneck(conv) ? 1 : 2;
    const int fragments_n = divide_up(columns, n);
    return {kSubgroups * gpu.subgroup_size,
            1,
            fragments_m,
            fragments_n,
            kSubgroups * fragments_m * m,
            fragments_n * n,
            m,
            k / 8};
  }
  const int pixels = 2 * std::max(conv.input_channels(), columns) <= kMaxHeldChannels ? 2 : 1;
  const int n = round_up(columns, 4);
  return {shader::kDefaultThreads, 1, pixels, n, shader::kDefaultThreads * pixels, n};
}

}  // namespace

bool is_bottleneck(const Convolution& conv) {
  return std::max(conv.input_channels(), conv.output_channels()) > kMaxHeldChannels;
}

bool fits_mlp(const Convolution& conv, Arithmetic arithmetic) {
  constexpr int kMaxSteps = 64;
  constexpr int kSlots = 2;
  const ConvolutionSource& source = conv.sources[0];
  const bool fits_slots = hidden_steps(conv) <= kSlots && !conv.layer_norm && !conv.hidden.value().gate;
  return arithmetic != Arithmetic::Fp32 &&
         (is_bottleneck(conv) ? fits_slots : hidden_steps(conv) <= kMaxSteps) && !conv.gate &&
         !conv.max_pool && !conv.norm && !source.is_transformed() && source.upsample == 1 &&
         is_native(source.view, arithmetic);
}

ConvTiling choose_mlp_tiling(const Convolution& conv, Arithmetic arithmetic, const Gpu& gpu) {
  constexpr int kMaxBandVectors = 1200;
  ConvTiling tiling{mlp_block(conv, arithmetic, gpu)};
  const BlockShape& block = tiling.block;
  set_tile(tiling, conv,
           conv.result_rows() == 1 ? block.m : std::min(16, power_of_two(conv.result_columns(), block.m)));
  tiling.stage.chunk_vectors =
      power_of_two(std::max(divide_up(conv.input_channels(), 8), block.step_vectors), kMaxHeldChannels / 8);
  set_lanes(tiling, tiling.tile_rows, tiling.tile_columns);
  tiling.column_pitch = odd_pitch(tiling.stage.chunk_vectors);
  tiling.row_pitch = tiling.tile_columns * tiling.column_pitch;
  tiling.result_pitch = block.result_pitch();
  tiling.band_pixels = floor_power_of_two(kMaxBandVectors / tiling.result_pitch, block.m);
  const int hidden = arithmetic == Arithmetic::Matrices
                         ? block.m * odd_pitch(active_slots(conv) * shader::kHiddenStep / 8)
                         : 0;
  const int patch = block.m * tiling.column_pitch;
  const int band = tiling.band_pixels * tiling.result_pitch;
  // A bottleneck's hidden layer outlives its first bands of results.
  tiling.tile_vectors = std::max(patch + hidden, band + (is_bottleneck(conv) ? hidden : 0));
  return tiling;
}

Constants mlp_constants(const Convolution& conv, Arithmetic arithmetic, const Gpu& gpu) {
  const std::optional<Gate>& gate = conv.hidden.value().gate;
  Constants constants{{"kHasHiddenGate", gate.has_value()},
                      {"kHiddenGateActivation", code_of(gate.value_or(Gate()).activation)},
                      {"kActiveSlots", active_slots(conv)}};
  if (has_fragment_order(arithmetic, gpu)) constants.emplace_back("kHasFragmentOrder", true);
  return constants;
}

Expr joined_expressions(const Convolution& conv) {
  if (!conv.hidden) return conv.epilogue;
  Expr joined = conv.hidden->activation;
  for (Instruction instruction : conv.epilogue.instructions) {
    for (ExprArg& argument : instruction.arguments) {
      if (argument.kind == ExprArg::Kind::Result)
        argument.index += narrow(std::ssize(conv.hidden->activation.instructions));
    }
    joined.instructions.push_back(instruction);
  }
  return joined;
}

void add_mlp_weights(ShaderKernel& kernel, const Convolution& conv, const ConvTiling& tiling,
                     Arithmetic arithmetic, WeightCache& cache, shader::Convolution& block) {
  const MatrixShape matrix = arithmetic == Arithmetic::Matrices ? kernel.gpu().matrix : MatrixShape{1, 1, 8};
  const auto upload = [&](const ConvWeights& filter, const std::vector<int>& order, int inputs) {
    const auto packed = cache.get(
        filter, fmt::format("vulkan matrices {} {} {} {}", kernel.device_key(), matrix.n, inputs, order),
        [&] {
          const std::vector<Half> matrices = as_matrices(filter, order, inputs, matrix);
          using enum Uploader::Order;
          return kernel.upload(std::as_bytes(std::span(matrices)),
                               has_fragment_order(arithmetic, kernel.gpu()) ? Fragments : Unchanged);
        });
    return kernel.keep({packed, packed->get()});
  };
  const HiddenLayer& hidden = conv.hidden.value();
  const int channels = conv.filter.extents().inputs;
  // The last step repeats the last channel, whose activation is as finite as it is itself, under weights of
  // zero.
  std::vector<int> order;
  for (int first = 0; first < channels; first += shader::kHiddenStep) {
    for (int half = 0; half < (hidden.gate ? 2 : 1); ++half) {
      for (int channel = first; channel < first + shader::kHiddenStep; ++channel)
        order.push_back((half ^ hidden.gate.value_or(Gate()).activated_half) * channels +
                        std::min(channel, channels - 1));
    }
  }
  std::vector<float> biases;
  for (const int output : order) biases.push_back(hidden.bias[output]);
  std::vector outputs(round_up(conv.output_channels(), tiling.block.n), -1);
  std::iota(outputs.begin(), outputs.begin() + conv.output_channels(), 0);

  block.stages = hidden_steps(conv);
  block.hidden_weights =
      upload(hidden.filter, order, round_up(conv.input_channels(), 8 * tiling.stage.chunk_vectors));
  block.hidden_bias = kernel.keep(kernel.upload(std::as_bytes(std::span(biases))));
  block.weights = upload(conv.filter, outputs, block.stages * shader::kHiddenStep);
}

}  // namespace impasto::vulkan
