// Flash attention on the tensor cores. A block has a tile of queries, 16 for each warp, and iterates over
// tiles of keys. The scores stay in registers, under an online softmax. If there are few blocks, each has
// several warpgroups, which split the keys (split-KV).
#include <bit>
#include <utility>

#include "backends/cuda/attention/tiles.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kMaxHeadDim = 128;
constexpr float kLog2OfE = 1.442695F;

struct Arguments {
  BatchSpace batch;
  SmallDivisor query_blocks;
  int tiles;  ///< The number of tiles in one warpgroup's shared memory.
  TokensRef output;
  TokensRef queries;
  TokensRef keys;
  TokensRef values;
  MatricesRef biases[Attention::kMaxBiases];
  int bias_count;
  BatchRef mask_flags;
  float scale;
  bool zeroes_nan;
  OverflowFlag overflow;
  BlockOrder blocks;
};

using Scores = Fragments<kTileTokens>;

/// Permutes the keys of a tile so that a thread's scores are two runs of eight keys, whose biases load as
/// vectors.
struct KeyOrder {
  __device__ static int key_in(int row) { return (row & 33) | (row & 6) << 2 | (row & 24) >> 2; }
  __device__ static int key_of(int fragment, int i) {
    return fragment / 4 * 32 + lane() % kQuadLanes * kHalf8Width + fragment % 4 * 2 + i % 2;
  }
};

__device__ float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Runs the MMAs for 16 columns. In fp32 (bf16x3), each operand has `Parts` = 2 bf16 parts, and three of the
/// four products are accumulated.
template <int Parts>
__device__ void multiply_parts(float (&first)[4], float (&second)[4], const uint4 (&left)[Parts],
                               const uint4 (&right)[Parts]) {
  if constexpr (Parts == 1) {
    multiply_add(first, left[0], right[0].x, right[0].y);
    multiply_add(second, left[0], right[0].z, right[0].w);
  } else {
#pragma unroll
    for (int i = 2; i >= 0; --i) {
      multiply_add_bf16(first, left[i / 2], right[i % 2].x, right[i % 2].y);
      multiply_add_bf16(second, left[i / 2], right[i % 2].z, right[i % 2].w);
    }
  }
}

template <int HeadDim, int Parts>
__device__ Scores score(TokenTile<Parts * HeadDim> queries, TokenTile<Parts * HeadDim> keys) {
  Scores scores;
#pragma unroll
  for (int half8 = 0; half8 < HeadDim / kHalf8Width; half8 += 2) {
    uint4 left[Parts];
#pragma unroll
    for (int part = 0; part < Parts; ++part)
      left[part] = load_matrices(
          queries.at(lane() % kMmaSide, part * HeadDim / kHalf8Width + half8 + lane() / kMmaSide));
#pragma unroll
    for (int key = 0; key < kTileTokens; key += kMmaSide) {
      uint4 right[Parts];
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        right[part] = load_matrices(keys.at(key + lane() / kMmaSide * kHalf8Width + lane() % kHalf8Width,
                                            part * HeadDim / kHalf8Width + half8 + lane() / kHalf8Width % 2));
      }
      multiply_parts(scores.at[key / kHalf8Width], scores.at[key / kHalf8Width + 1], left, right);
    }
  }
  return scores;
}

template <class Stored>
__device__ const Stored* bias_row(const MatricesRef& bias, int first, int query) {
  return element<Stored>(bias.data, first + min(query, bias.rows - 1) * bias.row_stride);
}

/// A thread's part of a tile of fp16 biases, which is prefetched while the scores are computed.
class Fp16Biases {
 public:
  __device__ static bool supports(const MatricesRef& bias) {
    return bias.type == DataType::Float16 && bias.run == kHalf8Width;
  }

  __device__ void load(const MatricesRef& bias, int first, int first_query, int keys) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = min(KeyOrder::key_of(i % 2 * 4, 0), keys - kHalf8Width);
      runs_[i] =
          *reinterpret_cast<const Run*>(bias_row<__half>(bias, first + key, first_query + Scores::row(i)));
    }
  }

  __device__ float at(int fragment, int i) const {
    const __half2 pair = as_pair(runs_[i / 2 * 2 + fragment / 4].at[fragment % 4]);
    return i % 2 == 0 ? __low2float(pair) : __high2float(pair);
  }

 private:
  using Run = Vector<unsigned, kHalf8Width / 2>;
  Run runs_[4] = {};
};

template <class Stored>
__device__ void add_bias(const MatricesRef& bias, int first, int first_query, int keys, Scores& scores) {
  const auto row = [&](int i) { return bias_row<Stored>(bias, first, first_query + Scores::row(i)); };
  if (bias.run < kHalf8Width) {
    return scores.for_each([&](float& score, int fragment, int i) {
      score +=
          device_convert<float>(row(i)[min(KeyOrder::key_of(fragment, i), keys - 1) * bias.column_stride]);
    });
  }
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
#pragma unroll
    for (int fragment = 0; fragment < Scores::kCount; fragment += 4) {
      float run[kHalf8Width];
      load_vector<kHalf8Width>(row(i) + min(KeyOrder::key_of(fragment, 0), keys - kHalf8Width), run);
#pragma unroll
      for (int key = 0; key < kHalf8Width; ++key) scores.at[fragment + key / 2][i + key % 2] += run[key];
    }
  }
}

/// The online softmax state of a thread's two queries: the weighted sums of values, relative to the running
/// maxima of the scores.
template <int HeadDim, int Parts>
class OnlineSoftmax {
 public:
  /// Adds a tile of keys. The scores have not been multiplied by `scale` yet, which is positive.
  __device__ void add(Scores& scores, float scale, TokenTile<Parts * HeadDim> values) {
    exponentiate(scores, scale);
    if constexpr (Parts == 1) return multiply_values(scores, values, acc_, totals_);

    // Tensor cores round towards zero, which would add up over thousands of keys, so each tile has its own
    // accumulators.
    Fragments<HeadDim> acc;
    float totals[4] = {};
    multiply_values(scores, values, acc, totals);
    acc_.for_each([&](float& sum, int fragment, int i) { sum += acc.at[fragment][i]; });
    totals_[0] += totals[0];
    totals_[2] += totals[2];
  }

  /// Writes the state to shared memory for `merge`, with the threads' words interleaved.
  __device__ void save(SharedAddress to) {
    const auto put = [&](float value) {
      store_word(std::exchange(to, to + kWarpgroupThreads * sizeof(float)), __float_as_uint(value));
    };
    for (const float value : {row_max_[0], row_max_[1], totals_[0], totals_[2]}) put(value);
    acc_.for_each([&](float sum, int, int) { put(sum); });
  }

  __device__ void merge(SharedAddress from, float scale) {
    const auto take = [&] {
      return __uint_as_float(load_word(std::exchange(from, from + kWarpgroupThreads * sizeof(float))));
    };
    const float theirs[] = {take(), take()};
    float own_rescale[2];
    float their_rescale[2];
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      own_rescale[query] = update_max(query, theirs[query], scale);
      their_rescale[query] = fast_exp2((theirs[query] - base(query)) * (scale * kLog2OfE));
      totals_[2 * query] += take() * their_rescale[query];
    }
    acc_.for_each(
        [&](float& sum, int, int i) { sum = sum * own_rescale[i / 2] + take() * their_rescale[i / 2]; });
  }

  __device__ Fragments<HeadDim>& results(bool zeroes_nan) {
    const float inverse_totals[] = {__fdividef(1, totals_[0]), __fdividef(1, totals_[2])};
    acc_.for_each([&](float& sum, int, int i) {
      sum = zeroes_nan && !(totals_[i & 2] > 0) ? 0 : sum * inverse_totals[i / 2];
    });
    return acc_;
  }

 private:
  __device__ static void multiply_values(const Scores& weights, TokenTile<Parts * HeadDim> values,
                                         Fragments<HeadDim>& acc, float (&totals)[4]) {
#pragma unroll
    for (int key = 0; key < kTileTokens; key += kMmaSide) {
      const auto pair = [&](int index, int part) {
        const float* two = &weights.at[key / kHalf8Width + index / 2][index % 2 * 2];
        if constexpr (Parts == 1) return bits_of(__floats2half2_rn(two[0], two[1]));
        const Bf16Split parts(two[0], two[1]);
        return part == 0 ? parts.high : parts.low;
      };
      uint4 left[Parts];
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        left[part] = {pair(0, part), pair(1, part), pair(2, part), pair(3, part)};
        constexpr unsigned kOnes = Parts == 1 ? 0x3C003C00 : 0x3F803F80;
        Parts == 1 ? multiply_add(totals, left[part], kOnes, kOnes)
                   : multiply_add_bf16(totals, left[part], kOnes, kOnes);
      }
#pragma unroll
      for (int half8 = 0; half8 < HeadDim / kHalf8Width; half8 += 2) {
        uint4 right[Parts];
#pragma unroll
        for (int part = 0; part < Parts; ++part) {
          right[part] = load_transposed_matrices(
              values.at(key + lane() % kMmaSide, part * HeadDim / kHalf8Width + half8 + lane() / kMmaSide));
        }
        multiply_parts(acc.at[half8], acc.at[half8 + 1], left, right);
      }
    }
  }

  /// Returns the value to subtract from the scores, which is 0 if a mask has hidden all keys so far.
  __device__ float base(int query) const { return row_max_[query] == -INFINITY ? 0 : row_max_[query]; }

  /// Updates the running maximum with `score`, and returns the factor that rescales the query's accumulators.
  __device__ float update_max(int query, float score, float scale) {
    const float before = std::exchange(row_max_[query], fmaxf(row_max_[query], score));
    const float rescale = fast_exp2((before - base(query)) * (scale * kLog2OfE));
    totals_[2 * query] *= rescale;
    return rescale;
  }

  __device__ void exponentiate(Scores& scores, float scale) {
    float tile_max[2][2] = {{-INFINITY, -INFINITY}, {-INFINITY, -INFINITY}};
    scores.for_each(
        [&](float score, int, int i) { tile_max[i / 2][i % 2] = fmaxf(tile_max[i / 2][i % 2], score); });
    float rescale[2];
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      const auto larger = [](float a, float b) { return fmaxf(a, b); };
      rescale[query] = update_max(
          query, warp_reduce<kQuadLanes>(larger(tile_max[query][0], tile_max[query][1]), larger), scale);
    }
    acc_.for_each([&](float& sum, int, int i) { sum *= rescale[i / 2]; });
    scores.for_each(
        [&](float& score, int, int i) { score = fast_exp2((score - base(i / 2)) * (scale * kLog2OfE)); });
  }

  Fragments<HeadDim> acc_;
  float row_max_[2] = {-INFINITY, -INFINITY};
  /// The softmax denominators, from an MMA with ones. Only elements 0 and 2 are used.
  float totals_[4] = {};
};

/// Returns how many warpgroups fit the registers of an SM.
constexpr int max_warpgroups(int head_dim, int query_tiles, int parts) {
  const int acc = head_dim * query_tiles;
  return acc * parts <= 32 ? 4 : acc <= 64 && head_dim * parts <= 64 ? 3 : 2;
}

/// A warpgroup's shared memory holds its `QueryTiles` tiles of queries, and then one or two stages of keys
/// and values.
template <int HeadDim, int QueryTiles, int Parts>
__global__ void __launch_bounds__(max_warpgroups(HeadDim, QueryTiles, Parts) * kWarpgroupThreads, 1)
    attend(const __grid_constant__ Arguments attention) {
  extern __shared__ __align__(16) std::byte shared[];
  using Tile = TokenTile<Parts * HeadDim>;
  const int warpgroup = uniform(threadIdx.x / kWarpgroupThreads);
  const auto memory_of = [&](int owner) {
    return shared_address(shared) + owner * attention.tiles * Tile::kBytes;
  };
  const auto tile = [&](int index) { return Tile{memory_of(warpgroup) + index * Tile::kBytes}; };
  const int first_row = warpgroup_warp() * kMmaSide;
  const auto load = [&](int index, const TokensRef& from, int offset) {
    if constexpr (Parts == 1) {
      tile(index).from_row(first_row).load(from, offset, attention.overflow);
    } else {
      tile(index).from_row(first_row).load_split(from, offset);
    }
  };
  const int own_row = first_row + lane() % kMmaSide;
  const int key_step = blockDim.x / kWarpgroupThreads * kTileTokens;

  int number = attention.blocks.own();
  const int top = attention.query_blocks.divmod(number) * QueryTiles * kTileTokens;
  const BatchIndex matrix(attention.batch, number);
  const TokenRows queries(attention.queries, matrix);
  const TokenRows keys(attention.keys, matrix);
  const TokenRows values(attention.values, matrix);
  const TokenRows output(attention.output, matrix);

  begin_item();
  int next_key = warpgroup * kTileTokens;
  int key_row = keys.row(next_key + KeyOrder::key_in(own_row));
  int value_row = values.row(next_key + KeyOrder::key_in(own_row));
  int query_rows[QueryTiles];
  int output_rows[QueryTiles];
#pragma unroll
  for (int i = 0; i < QueryTiles; ++i) {
    query_rows[i] = queries.row(top + i * kTileTokens + own_row);
    output_rows[i] = output.row(top + i * kTileTokens + own_row);
  }
  const BatchRef& flags = attention.mask_flags;
  const bool skips_mask =
      flags.data != nullptr && load_as_float(flags.data, flags.type, matrix.offset(flags)) == 0;
#pragma unroll
  for (int i = 0; i < QueryTiles; ++i) load(i, attention.queries, queries.offset(query_rows[i]));

  const int bias_count = attention.bias_count - (skips_mask ? 1 : 0);
  const int early_biases = bias_count > 0 && Fp16Biases::supports(attention.biases[0]) ? 1 : 0;
  const bool scales_first = bias_count > 0 || attention.scale < 0;
  const float later_scale = scales_first ? 1 : attention.scale;
  const int first_bias = matrix.offset(attention.biases[0]);

  // Each iteration prefetches the tiles of the next one, and the first does nothing else.
  OnlineSoftmax<HeadDim, Parts> softmaxes[QueryTiles];
#pragma unroll 1
  for (int stage = 1; next_key - key_step < attention.keys.rows; next_key += key_step, stage ^= 1) {
    const int first_key = next_key - key_step;
    if (first_key >= 0) {
      await_copies(0);
      synchronize_warpgroup(warpgroup);
    }
    if (next_key < attention.keys.rows) {
      load(QueryTiles + 2 - 2 * stage, attention.keys, keys.offset(key_row));
      load(QueryTiles + 3 - 2 * stage, attention.values, values.offset(value_row));
      commit_copies();
      key_row = keys.row(next_key + key_step + KeyOrder::key_in(own_row));
      value_row = values.row(next_key + key_step + KeyOrder::key_in(own_row));
    }
    if (first_key < 0) continue;

    const int left = attention.keys.rows - first_key;
#pragma unroll
    for (int part = 0; part < QueryTiles; ++part) {
      const int first_query = top + part * kTileTokens + first_row;
      Fp16Biases early;
      if (early_biases > 0) early.load(attention.biases[0], first_bias + first_key, first_query, left);
      Scores scores = score<HeadDim, Parts>(tile(part).from_row(first_row), tile(QueryTiles + 2 * stage));
      if (scales_first)
        scores.for_each([&](float& score, int fragment, int i) {
          score = score * attention.scale + early.at(fragment, i);
        });
#pragma unroll 1
      for (int index = early_biases; index < bias_count; ++index) {
        const MatricesRef& bias = attention.biases[index];
        with_float_type(bias.type, [&](auto zero) {
          add_bias<decltype(zero)>(bias, matrix.offset(bias) + first_key * bias.column_stride, first_query,
                                   left, scores);
        });
      }
      if (left < kTileTokens)
        scores.for_each([&](float& score, int fragment, int i) {
          score = KeyOrder::key_of(fragment, i) < left ? score : -INFINITY;
        });
      softmaxes[part].add(scores, later_scale, tile(QueryTiles + 1 + 2 * stage));
    }
  }

  if (QueryTiles == 1 && key_step > kTileTokens) {
    const auto state_of = [&](int owner) { return memory_of(owner) + warpgroup_thread() * sizeof(float); };
    synchronize_warpgroup(warpgroup);
    if (warpgroup > 0) softmaxes[0].save(state_of(warpgroup));
    __syncthreads();
    if (warpgroup > 0) return;
#pragma unroll 1
    for (int other = 1; other * kTileTokens < key_step; ++other)
      softmaxes[0].merge(state_of(other), later_scale);
  }
#pragma unroll
  for (int i = 0; i < QueryTiles; ++i) {
    Fragments<HeadDim>& results = softmaxes[i].results(attention.zeroes_nan);
    if constexpr (Parts == 1) {
      tile(i).from_row(first_row).store(results, attention.output, output.offset(output_rows[i]));
    } else {
      results.for_each(
          [&](float result, int, int) { attention.overflow.watch(attention.output.type, result); });
      store_each(results, attention.output, output.offset(output_rows[i]));
    }
  }
}

int head_dim_of(const Attention& attention) {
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
  AttentionKernel(const Attention& attention, const Gpu& gpu, Precision precision)
      : attention_(attention),
        is_bf16x3_(precision != Precision::Fp16),
        shared_limit_(gpu.shared_bytes),
        multiprocessors_(gpu.multiprocessors) {}

  std::string name() const override { return is_bf16x3_ ? "mma attention, bf16x3" : "mma attention"; }
  bool is_reversible() const override { return true; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const MatrixBatch batch = batch_of(attention_);
    Arguments attention{
        BatchSpace(batch),
        {},
        0,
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
    std::ranges::transform(attention_.biases, attention.biases,
                           [&](const View& bias) { return batch.matrices(dispatch, bias); });
    with_constant<16, 32, 64, kMaxHeadDim>(std::max(std::bit_ceil<unsigned>(head_dim_of(attention_)), 16U),
                                           [&](auto head_dim) {
                                             constexpr int kHeadDim = decltype(head_dim)::value;
                                             if constexpr (kHeadDim <= kMaxHeadDim / 2) {
                                               if (is_bf16x3_)
                                                 return launch_at<kHeadDim, 2>(attention, stream);
                                             }
                                             launch_at<kHeadDim, 1>(attention, stream);
                                           });
  }

 private:
  /// Small heads are bound by loading the keys, so two tiles of queries may share those loads.
  template <int HeadDim, int Parts>
  void launch_at(const Arguments& attention, const Stream& stream) const {
    if constexpr (HeadDim <= 32) {
      const int tiles = divide_up(attention.queries.rows, kTileTokens);
      if (tiles % 2 == 0 && attention.batch.count * tiles >= 8 * multiprocessors_)
        return launch_as<HeadDim, 2, Parts>(attention, stream);
    }
    launch_as<HeadDim, 1, Parts>(attention, stream);
  }

  template <int HeadDim, int QueryTiles, int Parts>
  void launch_as(Arguments attention, const Stream& stream) const {
    const int key_tiles = divide_up(attention.keys.rows, kTileTokens);
    attention.query_blocks = SmallDivisor(divide_up(attention.queries.rows, QueryTiles * kTileTokens));
    attention.tiles = QueryTiles + (key_tiles > 1 ? 4 : 2);
    const int blocks = attention.batch.count * attention.query_blocks.value;
    attention.blocks = BlockOrder({0, blocks}, stream);
    const int bytes = attention.tiles * TokenTile<Parts * HeadDim>::kBytes;
    constexpr int kMaxWarpgroups = max_warpgroups(HeadDim, QueryTiles, Parts);
    const int splits = QueryTiles > 1
                           ? 1
                           : std::max(1, std::min({kMaxWarpgroups * multiprocessors_ / blocks, kMaxWarpgroups,
                                                   key_tiles / 2, shared_limit_ / bytes}));
    grant_shared_memory(attend<HeadDim, QueryTiles, Parts>, shared_limit_);
    launch_kernel(attend<HeadDim, QueryTiles, Parts>,
                  {dim3(blocks), splits * kWarpgroupThreads, splits * bytes}, stream, attention);
  }

  Attention attention_;
  bool is_bf16x3_;
  int shared_limit_;
  int multiprocessors_;
};

}  // namespace

bool fits_attention_kernel(const Attention& attention, Precision precision) {
  constexpr std::int64_t kMaxRows = 1 << 30;
  return head_dim_of(attention) <= (precision == Precision::Fp16 ? kMaxHeadDim : kMaxHeadDim / 2) &&
         batch_of(attention).fits_kernels() &&
         std::max(attention.queries.token_count(), attention.keys.token_count()) <= kMaxRows;
}

std::unique_ptr<Kernel> make_attention(const Attention& attention, const Gpu& gpu, Precision precision) {
  return std::make_unique<AttentionKernel>(attention, gpu, precision);
}

}  // namespace impasto::cuda
