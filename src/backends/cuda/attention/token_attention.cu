// Flash attention on the tensor cores. A block has a tile of queries, 16 for each warp, and goes through the keys
// a tile at a time. The scores stay in registers, under an online softmax.
#include "backends/cuda/attention/tiles.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kDeepest = 128;
constexpr float kLog2OfE = 1.442695F;

struct Arguments {
  BatchSpace batch;
  SmallDivisor query_tiles;
  TokensRef output;
  TokensRef queries;
  TokensRef keys;
  TokensRef values;
  MatricesRef biases[Attention::kMostBiases];
  int bias_count;
  BatchRef mask_flags;
  float scale;
  bool zeroes_nan;
  OverflowFlag overflow;
};

using Scores = Fragments<kTileTokens>;

/// Keys are so ordered in a tile that a thread's scores are two runs of eight keys, whose biases are vectors.
struct KeyOrder {
  __device__ int operator()(int row) const { return (row & 33) | (row & 6) << 2 | (row & 24) >> 2; }
  __device__ static int key_of(int fragment, int i) {
    return fragment / 4 * 32 + lane() % kQuadLanes * kOctet + fragment % 4 * 2 + i % 2;
  }
};

__device__ float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <int Depth>
__device__ Scores score(TokenTile<Depth> queries, TokenTile<Depth> keys) {
  Scores scores;
#pragma unroll
  for (int octet = 0; octet < Depth / kOctet; octet += 2) {
    const uint4 left = load_matrices(queries.at(team_warp() * kMmaSide + lane() % kMmaSide, octet + lane() / kMmaSide));
#pragma unroll
    for (int key = 0; key < kTileTokens; key += kMmaSide) {
      const uint4 right = load_matrices(keys.at(key + lane() / kMmaSide * kOctet + lane() % kOctet, octet + lane() / kOctet % 2));
      multiply_add(scores.at[key / kOctet], left, right.x, right.y);
      multiply_add(scores.at[key / kOctet + 1], left, right.z, right.w);
    }
  }
  return scores;
}

template <class Stored>
__device__ void add_bias(const MatricesRef& bias, int first, int first_query, int keys, Scores& scores) {
  const auto row = [&](int i) {
    return reinterpret_cast<const Stored*>(bias.data) + first + min(first_query + Scores::row(i), bias.rows - 1) * bias.row_stride;
  };
  if (bias.run < kOctet) {
    return scores.for_each([&](float& score, int fragment, int i) {
      score += device_convert<float>(row(i)[min(KeyOrder::key_of(fragment, i), keys - 1) * bias.column_stride]);
    });
  }
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
#pragma unroll
    for (int fragment = 0; fragment < Scores::kCount; fragment += 4) {
      float run[kOctet];
      load_vector<kOctet>(row(i) + min(KeyOrder::key_of(fragment, 0), keys - kOctet), run);
#pragma unroll
      for (int key = 0; key < kOctet; ++key) scores.at[fragment + key / 2][i + key % 2] += run[key];
    }
  }
}

/// The weighted sums of values for a thread's two queries, relative to their largest scores so far.
template <int Depth>
class Blend {
 public:
  /// The scores are yet to be multiplied by `scale`, which is positive.
  __device__ void add(Scores& scores, float scale, TokenTile<Depth> values) {
    turn_into_weights(scores, scale);
#pragma unroll
    for (int key = 0; key < kTileTokens; key += kMmaSide) {
      const auto pair = [&](int fragment, int i) {
        const float* weights = scores.at[key / kOctet + fragment];
        return bits_of(__floats2half2_rn(weights[i], weights[i + 1]));
      };
      const uint4 left{pair(0, 0), pair(0, 2), pair(1, 0), pair(1, 2)};
      constexpr unsigned kOnes = 0x3C003C00;
      multiply_add(totals_, left, kOnes, kOnes);
#pragma unroll
      for (int octet = 0; octet < Depth / kOctet; octet += 2) {
        const uint4 right = load_transposed_matrices(values.at(key + lane() % kMmaSide, octet + lane() / kMmaSide));
        multiply_add(sums_.at[octet], left, right.x, right.y);
        multiply_add(sums_.at[octet + 1], left, right.z, right.w);
      }
    }
  }

  __device__ void store(const TokenRows& output, int first_query, bool zeroes_nan) {
    const float shares[] = {__frcp_rn(totals_[0]), __frcp_rn(totals_[2])};
    sums_.for_each([&](float& sum, int, int i) { sum = zeroes_nan && !(totals_[i & 2] > 0) ? 0 : sum * shares[i / 2]; });
    sums_.store(output, first_query);
  }

 private:
  __device__ void turn_into_weights(Scores& scores, float scale) {
    const float factor = scale * kLog2OfE;
    float largest[] = {largest_[0], largest_[1]};
    scores.for_each([&](float score, int, int i) { largest[i / 2] = fmaxf(largest[i / 2], score); });
    float bases[2];
    float fading[2];
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      largest[query] = warp_reduce<kQuadLanes>(largest[query], [](float a, float b) { return fmaxf(a, b); });
      bases[query] = largest[query] == -INFINITY ? 0 : largest[query];  // A mask may have hidden all so far.
      fading[query] = fast_exp2((largest_[query] - bases[query]) * factor);
      largest_[query] = largest[query];
      totals_[2 * query] *= fading[query];
    }
    sums_.for_each([&](float& sum, int, int i) { sum *= fading[i / 2]; });
    scores.for_each([&](float& score, int, int i) { score = fast_exp2((score - bases[i / 2]) * factor); });
  }

  Fragments<Depth> sums_;
  float largest_[2] = {-INFINITY, -INFINITY};
  float totals_[4] = {};  ///< Of the weights, as a product with ones. The first and the third count.
};

template <int Depth>
__global__ void __launch_bounds__(kTeamThreads, Depth <= 16 ? 5 : Depth <= 32 ? 4 : Depth <= 64 ? 3 : 2)
    attend(const __grid_constant__ Arguments attention) {
  extern __shared__ __align__(16) std::byte shared[];
  const auto tile = [&](int index) { return TokenTile<Depth>{shared_address(shared) + index * TokenTile<Depth>::kBytes}; };
  int number = blockIdx.x;
  const int top = attention.query_tiles.split(number) * kTileTokens;
  const int first_query = top + team_warp() * kMmaSide;
  const BatchIndex matrix(attention.batch, number);
  const TokenRows keys(attention.keys, matrix);
  const TokenRows values(attention.values, matrix);

  begin_item();
  tile(0).template load<kTeamThreads>({attention.queries, matrix}, top, InOrder{}, attention.overflow);
  const BatchRef& flags = attention.mask_flags;
  const int bias_count =
      attention.bias_count - (flags.data != nullptr && load_real(flags.data, flags.type, matrix.offset(flags)) == 0 ? 1 : 0);
  const bool scales_first = bias_count > 0 || attention.scale < 0;

  // Each round fetches the tiles of the next, and the first does nothing else.
  Blend<Depth> blend;
#pragma unroll 1
  for (int first_key = -kTileTokens, stage = 1; first_key < keys.ref.rows; first_key += kTileTokens, stage ^= 1) {
    if (first_key >= 0) {
      await_copies(0);
      __syncthreads();
    }
    if (first_key + kTileTokens < keys.ref.rows) {
      tile(3 - 2 * stage).template load<kTeamThreads>(keys, first_key + kTileTokens, KeyOrder{}, attention.overflow);
      tile(4 - 2 * stage).template load<kTeamThreads>(values, first_key + kTileTokens, KeyOrder{}, attention.overflow);
      commit_copies();
    }
    if (first_key < 0) continue;

    const int left = keys.ref.rows - first_key;
    Scores scores = score(tile(0), tile(1 + 2 * stage));
    if (scales_first) scores.for_each([&](float& score, int, int) { score *= attention.scale; });
#pragma unroll 1
    for (int index = 0; index < bias_count; ++index) {
      const MatricesRef& bias = attention.biases[index];
      with_real_type(bias.type, [&](auto zero) {
        add_bias<decltype(zero)>(bias, matrix.offset(bias) + first_key * bias.column_stride, first_query, left, scores);
      });
    }
    if (left < kTileTokens) {
      scores.for_each([&](float& score, int fragment, int i) { score = KeyOrder::key_of(fragment, i) < left ? score : -INFINITY; });
    }
    blend.add(scores, scales_first ? 1 : attention.scale, tile(2 + 2 * stage));
  }
  blend.store({attention.output, matrix}, first_query, attention.zeroes_nan);
}

int depth_of(const Attention& attention) {
  return static_cast<int>(std::max(attention.keys.shape.back(), attention.values.shape.back()));
}

MatrixBatch batch_of(const Attention& attention) {
  std::vector<MatrixBatch::Member> others;
  for (const View& bias : attention.biases) others.push_back({bias, 2});
  if (attention.mask_flags) others.push_back({*attention.mask_flags, 0});
  return {{&attention.output, &attention.queries, &attention.keys, &attention.values}, std::move(others)};
}

class AttentionKernel final : public CudaKernel {
 public:
  AttentionKernel(const Attention& attention, const Gpu& gpu) : attention_(attention), shared_limit_(gpu.shared_bytes) {}

  std::string name() const override { return "mma attention"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const MatrixBatch batch = batch_of(attention_);
    Arguments attention{BatchSpace(batch),
                        SmallDivisor(divide_up(attention_.queries.token_count(), kTileTokens)),
                        batch.tokens(dispatch, attention_.output),
                        batch.tokens(dispatch, attention_.queries),
                        batch.tokens(dispatch, attention_.keys),
                        batch.tokens(dispatch, attention_.values),
                        {},
                        static_cast<int>(attention_.biases.size()),
                        attention_.mask_flags ? batch.first_elements(dispatch, *attention_.mask_flags) : BatchRef{},
                        attention_.scale,
                        attention_.zeroes_nan,
                        OverflowFlag(dispatch)};
    std::ranges::transform(attention_.biases, attention.biases, [&](const View& bias) { return batch.matrices(dispatch, bias); });
    with_constant<16, 32, 64, kDeepest>(std::max(std::bit_ceil<unsigned>(depth_of(attention_)), 16U), [&](auto depth) {
      constexpr int kDepth = decltype(depth)::value;
      // Beside the queries, each stage is keys and values. Small windows need only one, and more blocks then fit.
      const int tiles = attention.keys.rows > kTileTokens ? 5 : 3;
      grant_shared_memory(attend<kDepth>, shared_limit_);
      launch_kernel(attend<kDepth>, {dim3(batch.count() * attention.query_tiles.value), kTeamThreads, tiles * TokenTile<kDepth>::kBytes},
                    stream, attention);
    });
  }

 private:
  Attention attention_;
  int shared_limit_;
};

}  // namespace

bool fits_attention_kernel(const Attention& attention) {
  constexpr std::int64_t kMostRows = 1 << 30;
  return depth_of(attention) <= kDeepest && batch_of(attention).fits_kernels() &&
         std::max(attention.queries.token_count(), attention.keys.token_count()) <= kMostRows;
}

std::unique_ptr<Kernel> make_attention(const Attention& attention, const Gpu& gpu) {
  return std::make_unique<AttentionKernel>(attention, gpu);
}

}  // namespace impasto::cuda
