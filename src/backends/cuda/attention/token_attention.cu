// Flash attention on the tensor cores. A block has a tile of queries, 16 for each warp, and iterates over
// tiles of keys. The scores stay in registers, under an online softmax. If there are few blocks, each has
// several warpgroups, which split the keys (split-KV).
#include <bit>
#include <utility>

#include "backends/cuda/attention/scores.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kMaxHeadDim = 128;

struct Arguments : AttentionArguments {
  bool has_table;
  SmallDivisor query_blocks;
  int tiles;  ///< The number of tiles in one warpgroup's shared memory.
  BlockOrder blocks;
};

/// The online softmax state of a thread's two queries: the weighted sums of values, relative to the running
/// maxima of the scores.
template <int HeadDim, int Parts>
class OnlineSoftmax {
 public:
  /// Adds a tile of keys. The scores have not been multiplied by `scale` yet, which is positive.
  __device__ void add(Scores& scores, float scale, TokenTile<Parts * HeadDim> values) {
    exponentiate(scores, scale);
    if constexpr (Parts == 1) return multiply_values<HeadDim, Parts>(scores, values, acc_, totals_);

    // Tensor cores round towards zero, which would add up over thousands of keys, so each tile has its own
    // accumulators.
    Fragments<HeadDim> acc;
    float totals[4] = {};
    multiply_values<HeadDim, Parts>(scores, values, acc, totals);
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
    divide_by_totals(acc_, totals_, zeroes_nan);
    return acc_;
  }

 private:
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
    Exponent exponent({base(0), base(1)}, scale);
    if (Parts > 1 || exponent.is_large()) exponent.subtract_apart<1>(&scores);
    exponent.apply(scores);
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
    tile(index).from_row(first_row).template load_parts<Parts, Reads::Many>(from, offset, attention.overflow);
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
  const int tables = Parts == 1 && attention.has_table ? 1 : 0;
  const bool scales_first = bias_count > tables || attention.scale < 0;
  const float later_scale = scales_first ? 1 : attention.scale;
  const MatricesRef& table = attention.biases[0];
  const unsigned diagonal = diagonal_of(attention.inverse_scale);
  int table_rows[QueryTiles][2];
#pragma unroll
  for (int i = 0; i < 2 * QueryTiles; ++i) {
    const int query = top + i / 2 * kTileTokens + first_row + Scores::row(i % 2 * 2);
    table_rows[i / 2][i % 2] = matrix.offset(table) + min(query, table.rows - 1) * table.row_stride;
  }
  TableTile table_tile;
  if (tables > 0) table_tile.load(table, table_rows[0], next_key);

  // Each iteration prefetches the tiles of the next one, and the first does nothing else.
  OnlineSoftmax<HeadDim, Parts> softmaxes[QueryTiles];
#pragma unroll 1
  for (int stage = 1; next_key - key_step < attention.keys.rows; next_key += key_step, stage ^= 1) {
    const int first_key = next_key - key_step;
    if (first_key >= 0) {
      await_copies(0);
      if (Parts == 1 && attention.temperature.data != nullptr) {
#pragma unroll 1
        for (int i = first_key < key_step ? 0 : QueryTiles; i <= QueryTiles; ++i) {
          tile(i < QueryTiles ? i : QueryTiles + 2 * stage)
              .from_row(first_row)
              .l2_normalize(attention.min_length, i < QueryTiles ? temperature_of(attention, matrix) : 1);
        }
      }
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
      Scores scores;
      add_scores<HeadDim, Parts>(tile(part).from_row(first_row), tile(QueryTiles + 2 * stage), scores);
      if (tables > 0) {
        table_tile.add_to(scores, diagonal);
        if (part + 1 < QueryTiles || left > key_step)
          table_tile.load(table, table_rows[(part + 1) % QueryTiles],
                          part + 1 < QueryTiles ? first_key : next_key);
      }
      if (scales_first) scores.for_each([&](float& score, int, int) { score *= attention.scale; });
#pragma unroll 1
      for (int index = tables; index < bias_count; ++index) {
        const MatricesRef& bias = attention.biases[index];
        with_float_type(bias.type, [&](auto zero) {
          add_bias<decltype(zero)>(bias, matrix.offset(bias) + first_key * bias.column_stride, first_query,
                                   left, scores);
        });
      }
      if (left < kTileTokens) hide_keys_from(left, scores);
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
    tile(i).from_row(first_row).store_results(softmaxes[i].results(attention.zeroes_nan), attention.output,
                                              output.offset(output_rows[i]), attention.overflow);
  }
}

class AttentionKernel final : public CudaKernel {
 public:
  AttentionKernel(const Attention& attention, const Gpu& gpu, const CompileContext& context)
      : attention_(attention),
        has_table_(has_table(attention, context.program)),
        is_bf16x3_(context.precision != Precision::Fp16),
        shared_limit_(gpu.shared_bytes),
        multiprocessors_(gpu.multiprocessors) {}

  std::string name() const override { return is_bf16x3_ ? "mma attention, bf16x3" : "mma attention"; }
  bool is_reversible() const override { return true; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Arguments attention{{dispatch, attention_}, has_table_};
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
  bool has_table_;
  bool is_bf16x3_;
  int shared_limit_;
  int multiprocessors_;
};

}  // namespace

bool fits_attention_kernel(const Attention& attention, Precision precision) {
  constexpr std::int64_t kMaxRows = 1 << 30;
  return head_dim_of(attention) <= (precision == Precision::Fp16 ? kMaxHeadDim : kMaxHeadDim / 2) &&
         (!attention.cosine || precision == Precision::Fp16) && batch_of(attention).fits_kernels() &&
         std::max(attention.queries.token_count(), attention.keys.token_count()) <= kMaxRows;
}

std::unique_ptr<Kernel> make_attention(const Attention& attention, const Gpu& gpu,
                                       const CompileContext& context) {
  if (std::unique_ptr<Kernel> kernel = make_window_attention(attention, gpu, context)) return kernel;
  return std::make_unique<AttentionKernel>(attention, gpu, context);
}

}  // namespace impasto::cuda
