#include "backends/vulkan/kernels/mlp.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "backends/vulkan/kernels/conv_sources.h"
#include "base/elements.h"

namespace impasto::vulkan {
namespace {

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

}  // namespace

bool fits_mlp(const Convolution& conv) {
  constexpr int kMaxOuterChannels = 64;
  constexpr int kMaxHiddenChannels = 1024;
  const ConvolutionSource& source = conv.sources[0];
  return std::max(conv.input_channels(), conv.output_channels()) <= kMaxOuterChannels &&
         conv.filter.extents().inputs <= kMaxHiddenChannels && !conv.gate && !conv.max_pool && !conv.norm &&
         !source.is_transformed() && source.upsample == 1 && is_native(source.view, Arithmetic::Matrices);
}

ConvTiling choose_mlp_tiling(const Convolution& conv, const Gpu& gpu) {
  constexpr int kSubgroups = 4;
  constexpr int kMaxBandVectors = 1200;
  const auto [m, n, k] = gpu.matrix;
  const int fragments_m = gpu.repeats_matrix_operands ? 1 : 2;
  const int fragments_n = divide_up(conv.output_channels(), n);
  ConvTiling tiling{{kSubgroups * gpu.subgroup_size, 1, fragments_m, fragments_n,
                     kSubgroups * fragments_m * m, fragments_n * n, m}};
  const BlockShape& block = tiling.block;
  set_tile(tiling, conv,
           conv.result_rows() == 1 ? block.m : std::min(16, power_of_two(conv.result_columns(), block.m)));
  tiling.stage.chunk_vectors = power_of_two(std::max(divide_up(conv.input_channels(), 8), k / 8), 8);
  set_lanes(tiling, tiling.tile_rows, tiling.tile_columns);
  tiling.column_pitch = odd_pitch(tiling.stage.chunk_vectors);
  tiling.row_pitch = tiling.tile_columns * tiling.column_pitch;
  tiling.result_pitch = block.result_pitch();
  tiling.band_pixels = floor_power_of_two(kMaxBandVectors / tiling.result_pitch, block.m);
  tiling.tile_vectors = std::max(block.m * (tiling.column_pitch + odd_pitch(shader::kHiddenStep / 8)),
                                 tiling.band_pixels * tiling.result_pitch);
  return tiling;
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
                     WeightCache& cache, shader::Convolution& block) {
  const auto upload = [&](const ConvWeights& filter, const std::vector<int>& order, int inputs) {
    const auto packed =
        cache.get(filter, fmt::format("vulkan matrices {} {} {}", kernel.device_key(), inputs, order), [&] {
          const std::vector<Half> matrices = as_matrices(filter, order, inputs, kernel.gpu().matrix);
          return kernel.upload(std::as_bytes(std::span(matrices)));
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
  std::vector outputs(tiling.block.n, -1);
  std::iota(outputs.begin(), outputs.begin() + conv.output_channels(), 0);

  block.stages = divide_up(channels, shader::kHiddenStep);
  block.hidden_weights = upload(hidden.filter, order, 8 * tiling.stage.chunk_vectors);
  block.hidden_bias = kernel.keep(kernel.upload(std::as_bytes(std::span(biases))));
  block.weights = upload(conv.filter, outputs, block.stages * shader::kHiddenStep);
}

}  // namespace impasto::vulkan
