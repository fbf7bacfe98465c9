#include <fmt/format.h>

#include "backends/vulkan/kernels/block_shape.h"
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/tokens.h"
#include "base/fail.h"

namespace impasto::vulkan {
namespace {

constexpr int kMaxHeadChannels = 128;
constexpr int kMinKeys = 16;

struct AttentionBlocks {
  int queries;
  int keys;
  int key_channels;
  int value_channels;
  int threads;
  int tile_vectors;
  Constants constants;  ///< Those that only its own shader has.
};

/// Returns the blocks of attention.comp, whose layout of shared memory this repeats. With 128 channels, the
/// smallest need 27 KB.
std::vector<AttentionBlocks> fp32_blocks(const Attention& attention) {
  const int key_channels = narrow(attention.keys.shape.back());
  const int value_channels = narrow(attention.values.shape.back());
  const auto pitch = [](int floats) { return odd_pitch(divide_up(floats, 4)); };
  std::vector<AttentionBlocks> all;
  for (const auto& [queries, keys] : {std::pair(64, 64), {32, 64}, {32, 32}, {16, 32}, {16, kMinKeys}}) {
    // Each invocation needs at least one quad of probabilities.
    all.push_back({queries, keys, round_up(key_channels, 4), round_up(value_channels, 4),
                   std::min(shader::kDefaultThreads, queries * keys / 4),
                   queries * (pitch(key_channels) + pitch(keys) + pitch(value_channels)) +
                       keys * pitch(std::max(key_channels, value_channels))});
  }
  return all;
}

/// Returns a bit for each bias that is aligned vectors of fp16.
int vector_biases(const Attention& attention) {
  int bits = 0;
  for (int i = 0; i < std::ssize(attention.biases); ++i) {
    const View& bias = attention.biases[i];
    if (bias.type == DataType::Float16 && row_alignment(bias, bias.rank() - 1, bias.shape.back()) >= 8)
      bits |= 1 << i;
  }
  return bits;
}

/// Returns the blocks of mma_attention.comp, likewise.
std::vector<AttentionBlocks> mma_blocks(const Attention& attention, const Gpu& gpu) {
  constexpr int kMaxKeyMatrices = 4;
  // More keys and values in a block make AMD's compiler spill.
  constexpr int kMaxRepeatedVectors = 1024;
  const auto [m, n, k] = gpu.matrix;
  const int key_vectors = round_up(narrow(attention.keys.shape.back()), k) / 8;
  const int value_vectors = round_up(narrow(attention.values.shape.back()), n) / 8;
  const int result_vectors = value_vectors * (attention.output.type == DataType::Float16 ? 1 : 2);
  const int biases = vector_biases(attention);
  const bool has_float_biases = std::popcount(static_cast<unsigned>(biases)) < std::ssize(attention.biases);
  std::vector<AttentionBlocks> all;
  for (const int subgroups : {4, 2}) {
    for (const int keys : {64, 32, kMinKeys}) {
      const bool spills =
          gpu.repeats_matrix_operands && keys * (key_vectors + value_vectors) > kMaxRepeatedVectors;
      if (keys > kMaxKeyMatrices * n || spills) continue;
      const int queries = subgroups * m;
      const int work_pitch = odd_pitch(std::max(keys / (has_float_biases ? 4 : 8), n / 4));
      const int main_loop = keys * (odd_pitch(key_vectors) + odd_pitch(value_vectors)) + queries * work_pitch;
      all.push_back(
          {queries,
           keys,
           8 * key_vectors,
           8 * value_vectors,
           subgroups * gpu.subgroup_size,
           std::max(main_loop, queries * odd_pitch(std::max(key_vectors, result_vectors))),
           {{"kSubgroupSize", gpu.subgroup_size}, {"kVectorBiases", biases}, {"kWorkPitch", work_pitch}}});
    }
  }
  return all;
}

/// Returns the first, and so the largest, of the blocks that fit and would be well used, or else the last.
AttentionBlocks choose_blocks(const Attention& attention, Arithmetic arithmetic, const Gpu& gpu) {
  constexpr int kRowFloatVectors = 48;  // Both shaders have this much shared memory at most, beside `tile`.
  std::vector<AttentionBlocks> all =
      arithmetic == Arithmetic::Matrices ? mma_blocks(attention, gpu) : fp32_blocks(attention);
  std::erase_if(all, [&](const AttentionBlocks& blocks) {
    return blocks.tile_vectors + kRowFloatVectors > gpu.shared_vectors();
  });
  if (all.empty()) fail("the GPU has too little shared memory for attention");

  const std::int64_t queries = attention.queries.token_count();
  const std::int64_t matrix_count = element_count(attention.output.batch_shape());
  // A workgroup waits at its barriers, so each compute unit needs a few. The shader for matrices has
  // fewer barriers.
  const int unit_groups = arithmetic == Arithmetic::Matrices ? 1 : 4;
  const auto is_well_used = [&](const AttentionBlocks& blocks) {
    const bool has_keys = blocks.keys == kMinKeys || attention.keys.token_count() > blocks.keys / 2;
    const bool has_queries = blocks.queries == all.back().queries || queries > blocks.queries / 2;
    return has_keys && has_queries &&
           (blocks.queries < 64 ||
            matrix_count * queries >= unit_groups * blocks.queries * gpu.compute_units);
  };
  return *std::find_if(all.begin(), all.end() - 1, is_well_used);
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
  if (attention.cosine) others.push_back(attention.cosine->temperature);
  const TokenBatch batch({attention.queries, attention.keys, attention.values, attention.output}, others);

  const auto access = [&](const View& view) { return access_along(view, rank - 1); };
  std::vector<int> bias_access;
  std::ranges::transform(attention.biases, std::back_inserter(bias_access), access);
  Specialization specialization =
      tile_shader(arithmetic == Arithmetic::Matrices ? "mma_attention" : "attention", arithmetic,
                  kernel.gpu(), blocks.threads);
  specialization.with(batch.constants(arithmetic))
      .with(blocks.constants)
      .with({{"kTileVectors", blocks.tile_vectors},
             {"kQueries", blocks.queries},
             {"kKeys", blocks.keys},
             {"kKeyChannels", blocks.key_channels},
             {"kValueChannels", blocks.value_channels},
             {"kIsCosine", attention.cosine.has_value()},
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
                    if (attention.cosine) {
                      block.temperature = batch.matrices_of(others.size() - 1, dispatch).batch;
                      block.min_length = attention.cosine->min_length;
                    }
                    return block;
                  });
}

}  // namespace impasto::vulkan
