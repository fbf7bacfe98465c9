#include <fmt/format.h>

#include "backends/vulkan/kernels/block_shape.h"
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/tokens.h"
#include "base/fail.h"

namespace impasto::vulkan {
namespace {

constexpr int kMaxHeadChannels = 128;

/// The blocks of attention.comp, whose layout of shared memory this repeats.
struct AttentionBlocks {
  int tile_vectors(Arithmetic arithmetic) const {
    const auto pitch = [&](int elements) { return odd_pitch(elements / vector_elements(arithmetic)); };
    const int scores = std::max(odd_pitch(keys / 4), pitch(keys) + odd_pitch(value_channels / 4));
    return queries * (pitch(key_channels) + scores) + keys * pitch(std::max(key_channels, value_channels));
  }

  int queries;
  int keys;
  int key_channels;
  int value_channels;
  int threads;
};

/// Returns the largest blocks that fit. With 128 channels in fp32, the smallest need 27 KB.
AttentionBlocks choose_blocks(const Attention& attention, Arithmetic arithmetic, const Gpu& gpu) {
  const std::int64_t matrix_count = element_count(attention.output.batch_shape());
  constexpr int kMinKeys = 16;
  const int granule = arithmetic == Arithmetic::Matrices ? std::max(gpu.matrix.n, gpu.matrix.k) : 4;
  const auto channels = [&](const Tokens& tokens) { return round_up(narrow(tokens.shape.back()), granule); };
  for (const auto& [queries, keys] : {std::pair(64, 64), {32, 64}, {32, 32}, {16, 32}, {16, kMinKeys}}) {
    // Each invocation needs at least one vector of probabilities.
    const int threads = std::min(shader::kDefaultThreads, queries * keys / vector_elements(arithmetic));
    const AttentionBlocks blocks{queries, keys, channels(attention.keys), channels(attention.values),
                                 threads};
    const bool is_wasteful =
        keys > kMinKeys && (attention.keys.token_count() <= keys / 2 ||
                            (queries > 16 && attention.queries.token_count() <= queries / 2));
    // A workgroup waits at its barriers, so each compute unit needs a few.
    const bool is_too_few =
        queries == 64 && matrix_count * attention.queries.token_count() < 4 * queries * gpu.compute_units;
    const bool fills_subgroups = arithmetic != Arithmetic::Matrices || threads % gpu.subgroup_size == 0;
    if (!is_wasteful && !is_too_few && fills_subgroups &&
        blocks.tile_vectors(arithmetic) + threads / 4 <= gpu.shared_vectors())
      return blocks;
  }
  fail("the GPU has too little shared memory for attention");
}

}  // namespace

bool fits_shader(const Attention& attention) {
  return std::max(attention.keys.shape.back(), attention.values.shape.back()) <= kMaxHeadChannels &&
         std::ranges::all_of(attention.biases, is_pixel_type, &View::type);
}

void add_passes(ShaderKernel& kernel, const Attention& attention, Precision precision) {
  // Attention is bound by its softmax rather than its GEMMs, so packed fp16 would gain little.
  const Arithmetic arithmetic =
      kernel.arithmetic(precision) == Arithmetic::Matrices ? Arithmetic::Matrices : Arithmetic::Fp32;
  const AttentionBlocks blocks = choose_blocks(attention, arithmetic, kernel.gpu());
  const int rank = attention.output.rank();

  std::vector<View> others = attention.biases;
  if (attention.mask_flags) others.push_back(*attention.mask_flags);
  const TokenBatch batch({attention.queries, attention.keys, attention.values, attention.output}, others);

  const auto access = [&](const View& view) { return access_along(view, rank - 1); };
  std::vector<int> bias_access;
  std::ranges::transform(attention.biases, std::back_inserter(bias_access), access);
  Specialization specialization = tile_shader("attention", arithmetic, kernel.gpu(), blocks.threads);
  specialization.with(batch.constants())
      .with({{"kTileVectors", blocks.tile_vectors(arithmetic)},
             {"kQueries", blocks.queries},
             {"kKeys", blocks.keys},
             {"kKeyChannels", blocks.key_channels},
             {"kValueChannels", blocks.value_channels},
             {"kSubgroups", blocks.threads / kernel.gpu().subgroup_size},
             {"kHasRaggedKeys", attention.keys.token_count() % blocks.keys != 0},
             {"kBiasCount", std::ssize(bias_access)},
             {"kBiasAccess0", bias_access}});
  kernel.set_name(fmt::format("flash attention {}x{}, {}", blocks.queries, blocks.keys, name_of(arithmetic)));
  kernel.add_pass(specialization,
                  element_count(batch.shape()) * divide_up(attention.queries.token_count(), blocks.queries),
                  [=](const Dispatch& dispatch) {
                    shader::Attention block{.query_count = narrow(attention.queries.token_count()),
                                            .key_count = narrow(attention.keys.token_count()),
                                            .key_channels = narrow(attention.keys.shape.back()),
                                            .value_channels = narrow(attention.values.shape.back()),
                                            .scale = attention.scale,
                                            .zeroes_nan = attention.zeroes_nan};
                    batch.bind(block, dispatch);
                    for (std::size_t i = 0; i < attention.biases.size(); ++i)
                      block.biases[i] = batch.matrices_of(i, dispatch);
                    if (attention.mask_flags)
                      block.mask_flags = batch.matrices_of(attention.biases.size(), dispatch).batch;
                    return block;
                  });
}

}  // namespace impasto::vulkan
