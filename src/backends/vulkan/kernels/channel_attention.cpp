#include "backends/vulkan/kernels/block_shape.h"
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/tokens.h"

namespace impasto::vulkan {
namespace {

/// The shader of channel attention, and how its invocations divide the work.
struct ChannelShader {
  Specialization specialization;
  int quads;              ///< The number of quads that a head is padded to.
  int gram_invocations;   ///< The invocations that share a Gram matrix over one split of the tokens.
  int stage_tokens;       ///< The number of tokens that are loaded at once.
  int stage_invocations;  ///< The invocations that share those tokens' results.
};

ChannelShader channel_shader(const ShaderKernel& kernel, const ChannelAttention& attention,
                             Precision precision) {
  constexpr int kThreads = shader::kDefaultThreads;
  const Gpu& gpu = kernel.gpu();
  const int channels = narrow(attention.queries.shape.back());
  if (kernel.arithmetic(precision) != Arithmetic::Matrices || attention.output.type != DataType::Float16) {
    const int quads = divide_up(channels, 4);
    return {{kernel.variant_for("channel_attention", attention.output.type)},
            quads,
            quads * quads,
            shader::kTokensInFlight,
            quads};
  }
  const int vectors = round_up(channels, std::max({gpu.matrix.m, gpu.matrix.n, gpu.matrix.k})) / 8;
  const int tokens = vectors <= 4 ? 128 : 64;
  Specialization specialization = tile_shader("channel_attention", Arithmetic::Matrices, gpu, kThreads);
  specialization.with({{"kTileVectors", 2 * tokens * odd_pitch(vectors)},
                       {"kStageTokens", tokens},
                       {"kSubgroups", kThreads / gpu.subgroup_size},
                       {"kTokenLanes", power_of_two(vectors, kThreads)}});
  return {specialization, 2 * vectors, kThreads, tokens, kThreads};
}

}  // namespace

bool fits_shader(const ChannelAttention& attention) {
  constexpr int kMaxChannels = 64;
  const std::int64_t channels = attention.queries.shape.back();
  return channels <= kMaxChannels && is_pixel_type(attention.temperature.type) &&
         attention.temperature.count() * (channels + 16) * (channels + 18) <= std::numeric_limits<int>::max();
}

void add_passes(ShaderKernel& kernel, const ChannelAttention& attention, Precision precision) {
  constexpr std::int64_t kUnitInvocations = 768;
  constexpr std::int64_t kMinSplitTokens = 32;
  constexpr std::int64_t kMaxSplitTokens = 1024;  // A longer serial sum would lose accuracy.
  const TokenBatch batch({attention.queries, attention.keys, attention.values, attention.output},
                         {attention.temperature});
  const std::int64_t matrix_count = element_count(batch.shape());
  const std::int64_t tokens = attention.queries.token_count();
  const ChannelShader chosen = channel_shader(kernel, attention, precision);
  const std::int64_t quads = chosen.quads;
  const std::int64_t gram_blocks = matrix_count * chosen.gram_invocations;
  const std::int64_t wanted = divide_up(kUnitInvocations * kernel.gpu().compute_units, gram_blocks);
  const std::int64_t split_tokens = round_up<std::int64_t>(
      std::clamp(divide_up(tokens, wanted), kMinSplitTokens, kMaxSplitTokens), chosen.stage_tokens);
  const std::int64_t splits = divide_up(tokens, split_tokens);

  const std::int64_t sum_count = matrix_count * (4 * quads + 2) * 4 * quads;
  const View partial_sums = kernel.add_scratch(DataType::Float32, {splits, sum_count});
  const View sums = splits > 1 ? kernel.add_scratch(DataType::Float32, {1, sum_count}) : partial_sums;
  const View probabilities = kernel.add_scratch(DataType::Float32, {matrix_count, 4 * quads, 4 * quads});
  const auto add_pass = [&](int pass, std::int64_t items) {
    Specialization specialization = chosen.specialization;
    specialization.with({{"kPass", pass},
                         {"kHeadQuads", quads},
                         {"kPaddingChannels", attention.padding_channels},
                         {"kTemperatureType", code_of(attention.temperature.type)}});
    kernel.add_pass(specialization.with(batch.constants(kernel.arithmetic(precision))), groups_for(items),
                    [=](const Dispatch& dispatch) {
                      shader::ChannelAttention block{.temperature = batch.matrices_of(0, dispatch).batch,
                                                     .partial_sums = address_in(dispatch, partial_sums),
                                                     .sums = address_in(dispatch, sums),
                                                     .probabilities = address_in(dispatch, probabilities),
                                                     .matrices = divisor(matrix_count),
                                                     .token_count = narrow(tokens),
                                                     .channels = narrow(attention.queries.shape.back()),
                                                     .split_tokens = narrow(split_tokens),
                                                     .items = narrow(items),
                                                     .min_length = attention.min_length};
                      batch.bind(block, dispatch);
                      return block;
                    });
  };
  kernel.set_name("channel attention");
  add_pass(shader::kGramPass, splits * gram_blocks);
  if (splits > 1)
    add_passes(kernel, Reduce{.kind = Reduce::Kind::Sum, .input = partial_sums, .output = sums});
  add_pass(shader::kSoftmaxPass, matrix_count * 4 * quads);
  add_pass(shader::kValuePass,
           divide_up(tokens, chosen.stage_tokens) * matrix_count * chosen.stage_invocations);
}

}  // namespace impasto::vulkan
