// Channel attention in three kernels: the Gram matrices of queries and keys with split-K over the tokens,
// their softmax, and its GEMM with the values. In the first and the last kernel, each warp works alone on one
// split of the tokens.
#include <bit>

#include "backends/cuda/attention/tiles.cuh"
#include "backends/cuda/device/l1_cache.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kMaxHeadDim = 64;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;

struct Arguments {
  BatchSpace batch;
  TokensRef queries;
  TokensRef keys;
  TokensRef values;
  TokensRef output;
  BatchRef temperature;
  float min_length;
  SmallDivisor matrices;
  int splits;
  int split_tokens;
  /// The partial Gram matrices, as [split, matrix, query channel + 2, key channel]. The last two rows are the
  /// squared norms of the queries and of the keys.
  float* partial_sums;
  __half* probabilities;  ///< The softmax, as [matrix, query channel, key channel].
  OverflowFlag overflow;
};

constexpr int sum_count(int head_dim) { return (head_dim + 2) * head_dim; }

/// The matrix and the tokens of one warp. Adjacent warps take adjacent heads, whose channels share cache
/// lines.
struct WarpSplit {
  __device__ explicit WarpSplit(const Arguments& attention)
      : number(blockIdx.x * kWarps + threadIdx.x / kWarpSize) {
    int split = number;
    matrix = attention.matrices.divmod(split);
    begin = split * attention.split_tokens;
    end = min(begin + attention.split_tokens, attention.queries.rows);
  }

  int number, matrix, begin, end;
};

template <int HeadDim>
__device__ TokenTile<HeadDim> own_tile(int index, int count) {
  extern __shared__ __align__(16) std::byte shared[];
  return {shared_address(shared) + (threadIdx.x / kWarpSize * count + index) * TokenTile<HeadDim>::kBytes};
}

/// The rows of the view that hold the tokens of one warp's tile. Each lane knows two of them.
class TileRows {
 public:
  __device__ TileRows(const TokenRows& tokens, int top)
      : tokens_(tokens), upper_(tokens.row(top + lane())), lower_(tokens.row(top + kWarpSize + lane())) {}

  /// Returns the lane's element offset for the 16 rows from `first` on.
  __device__ int offset(int first) const {
    return tokens_.offset(
        __shfl_sync(kAllLanes, first < kWarpSize ? upper_ : lower_, first + lane() % kMmaSide));
  }

  template <int HeadDim>
  __device__ void load(TokenTile<HeadDim> tile, const TokensRef& from, const OverflowFlag& overflow) const {
#pragma unroll 1
    for (int first = 0; first < kTileTokens; first += kMmaSide)
      tile.from_row(first).load(from, offset(first), overflow);
  }

 private:
  TokenRows tokens_;
  int upper_, lower_;
};

__device__ void await_tiles() {
  commit_copies();
  await_copies(0);
  __syncwarp();
}

__device__ float squared_norm(unsigned bits) {
  const float2 pair = __half22float2(as_pair(bits));
  return pair.x * pair.x + pair.y * pair.y;
}

template <int HeadDim>
__global__ void __launch_bounds__(kThreads) gram_matrices(const __grid_constant__ Arguments attention) {
  constexpr int kBlocks = HeadDim / kMmaSide;
  const WarpSplit split(attention);
  const BatchIndex matrix(attention.batch, split.matrix);
  const TokenTile<HeadDim> queries = own_tile<HeadDim>(0, 2);
  const TokenTile<HeadDim> keys = own_tile<HeadDim>(1, 2);
  begin_item();
  if (split.begin >= split.end) return;

  Fragments<HeadDim> gram[kBlocks];
  // These are the squared norms of the queries and of the keys, for the channels `8 * i + quad()`.
  float squared_norms[2][2 * kBlocks] = {};
#pragma unroll 1
  for (int top = split.begin; top < split.end; top += kTileTokens) {
    __syncwarp();
    const TileRows query_rows({attention.queries, matrix}, top);
    const TileRows key_rows({attention.keys, matrix}, top);
    query_rows.load(queries, attention.queries, attention.overflow);
    key_rows.load(keys, attention.keys, attention.overflow);
    await_tiles();
#pragma unroll 1
    for (int token = 0; token < kTileTokens; token += kMmaSide) {
      uint4 operands[2][kBlocks];
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const int side = i / kBlocks;
        const int block = i % kBlocks;
        const uint4& matrices = operands[side][block] =
            load_transposed_matrices((side == 0 ? queries : keys)
                                         .at(token + lane() / kMmaSide * kHalf8Width + lane() % kHalf8Width,
                                             2 * block + lane() / kHalf8Width % 2));
        squared_norms[side][2 * block] += squared_norm(matrices.x) + squared_norm(matrices.z);
        squared_norms[side][2 * block + 1] += squared_norm(matrices.y) + squared_norm(matrices.w);
      }
#pragma unroll
      for (int i = 0; i < kBlocks * kBlocks; ++i) {
        const uint4& right = operands[1][i % kBlocks];
        multiply_add(gram[i / kBlocks].at[i % kBlocks * 2], operands[0][i / kBlocks], right.x, right.z);
        multiply_add(gram[i / kBlocks].at[i % kBlocks * 2 + 1], operands[0][i / kBlocks], right.y, right.w);
      }
    }
  }

  float* partial_sums = attention.partial_sums + std::int64_t{split.number} * sum_count(HeadDim);
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    gram[block].for_each([&](const float& value, int fragment, int i) {
      if (i % 2 == 0)
        store_vector<2>(partial_sums + (block * kMmaSide + Fragments<HeadDim>::row(i)) * HeadDim +
                            Fragments<HeadDim>::column(fragment, i),
                        &value);
    });
  }
#pragma unroll
  for (int i = 0; i < 4 * kBlocks; ++i) {
    const float total = warp_sum<kQuadLanes>(squared_norms[i / (2 * kBlocks)][i % (2 * kBlocks)]);
    if (lane() % kQuadLanes == 0) partial_sums[HeadDim * HeadDim + i * kHalf8Width + quad()] = total;
  }
}

/// Reduces the splits and applies the softmax. `HeadDim` lanes, or at most a warp, take one row of a matrix.
/// With many splits, a whole block shares them.
template <int HeadDim, bool SharesSplits>
__global__ void __launch_bounds__(kBlockSize) softmax_of_gram(const __grid_constant__ Arguments attention) {
  constexpr int kLanes = std::min(HeadDim, kWarpSize);
  constexpr int kOwn = HeadDim / kLanes;
  constexpr int kGroups = SharesSplits ? kBlockSize / kLanes : 1;
  const int rows = attention.batch.count * HeadDim;
  const int item = static_cast<int>(begin_item() / (kGroups * kLanes));
  const int number = min(item, rows - 1) / HeadDim;
  const int row = item % HeadDim;
  const int first = threadIdx.x % kLanes;

  // These are the dot products, the keys' squared norms and the query's squared norm.
  float totals[2 * kOwn + 1] = {};
#pragma unroll 8
  for (int split = threadIdx.x / kLanes % kGroups; split < attention.splits; split += kGroups) {
    const float* partial_sums =
        attention.partial_sums + (std::int64_t{split} * attention.batch.count + number) * sum_count(HeadDim);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      totals[i] += partial_sums[row * HeadDim + first + i * kLanes];
      totals[kOwn + i] += partial_sums[(HeadDim + 1) * HeadDim + first + i * kLanes];
    }
    totals[2 * kOwn] += partial_sums[HeadDim * HeadDim + row];
  }
  if constexpr (SharesSplits) {
    __shared__ float of_thread[2 * kOwn + 1][kBlockSize];
#pragma unroll
    for (int i = 0; i <= 2 * kOwn; ++i) of_thread[i][threadIdx.x] = totals[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i <= 2 * kOwn; ++i) {
      totals[i] = 0;
      for (int group = 0; group < kGroups; ++group) totals[i] += of_thread[i][group * kLanes + first];
    }
  }

  const auto length = [&](float square) { return fmaxf(sqrtf(square), attention.min_length); };
  const BatchRef& temperature = attention.temperature;
  const float scale = load_as_float(temperature.data, temperature.type,
                                    BatchIndex(attention.batch, number).offset(temperature));
  float scores[kOwn];
  float max_score = -INFINITY;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    scores[i] = first + i * kLanes < attention.keys.columns
                    ? totals[i] / length(totals[2 * kOwn]) / length(totals[kOwn + i]) * scale
                    : -INFINITY;
    max_score = fmaxf(max_score, scores[i]);
  }
  max_score = warp_reduce<kLanes>(max_score, [](float a, float b) { return fmaxf(a, b); });
  float total = 0;
#pragma unroll
  for (float& score : scores) total += score = __expf(score - max_score);
  total = warp_sum<kLanes>(total);
  if (item >= rows || threadIdx.x % (kGroups * kLanes) >= kLanes) return;
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    attention.probabilities[std::int64_t{item} * HeadDim + first + i * kLanes] =
        __float2half(scores[i] / total);
}

template <int HeadDim>
__global__ void __launch_bounds__(kThreads) multiply_values(const __grid_constant__ Arguments attention) {
  const WarpSplit split(attention);
  const BatchIndex matrix(attention.batch, split.matrix);
  const TokenTile<HeadDim> values = own_tile<HeadDim>(0, 1);
  begin_item();
  if (split.begin >= split.end) return;

  // [eight query channels, eight key channels]
  unsigned probabilities[HeadDim / kHalf8Width][HeadDim / kHalf8Width];
  const __half* own = attention.probabilities + (std::int64_t{split.matrix} * HeadDim + quad()) * HeadDim +
                      lane() % kQuadLanes * 2;
#pragma unroll
  for (int i = 0; i < HeadDim * HeadDim / 64; ++i) {
    const int row = i / (HeadDim / kHalf8Width);
    const int column = i % (HeadDim / kHalf8Width);
    probabilities[row][column] =
        *reinterpret_cast<const unsigned*>(own + (row * HeadDim + column) * kHalf8Width);
  }
#pragma unroll 1
  for (int top = split.begin; top < split.end; top += kTileTokens) {
    __syncwarp();
    const TileRows results({attention.output, matrix}, top);
    TileRows({attention.values, matrix}, top).load(values, attention.values, attention.overflow);
    await_tiles();
#pragma unroll 1
    for (int token = 0; token < kTileTokens; token += kMmaSide) {
      Fragments<HeadDim> acc;
#pragma unroll
      for (int half8 = 0; half8 < HeadDim / kHalf8Width; half8 += 2) {
        const uint4 left = load_matrices(values.at(token + lane() % kMmaSide, half8 + lane() / kMmaSide));
#pragma unroll
        for (int row = 0; row < HeadDim / kHalf8Width; ++row)
          multiply_add(acc.at[row], left, probabilities[row][half8], probabilities[row][half8 + 1]);
      }
      values.from_row(token).store(acc, attention.output, results.offset(token));
    }
  }
}

MatrixBatch batch_of(const ChannelAttention& attention) {
  return {{&attention.output, &attention.queries, &attention.keys, &attention.values},
          {{attention.temperature, 0}}};
}

class ChannelAttentionKernel final : public CudaKernel {
 public:
  ChannelAttentionKernel(const ChannelAttention& attention, const Gpu& gpu)
      : attention_(attention),
        batch_(batch_of(attention)),
        shared_limit_(gpu.shared_bytes),
        head_dim_(std::max<int>(std::bit_ceil<unsigned>(attention.queries.shape.back()), kMmaSide)) {
    const auto tokens = static_cast<int>(attention.queries.token_count());
    const int wanted = divide_up(gpu.multiprocessors * resident_blocks() * kWarps, batch_.count());
    split_tokens_ = round_up(divide_up(tokens, wanted), kTileTokens);
    splits_ = divide_up(tokens, split_tokens_);
  }

  std::string name() const override { return "mma channel attention"; }
  std::size_t scratch_bytes() const override {
    return sum_bytes() + sizeof(Half) * batch_.count() * head_dim_ * head_dim_;
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    constexpr int kManySplits = 16;
    const Arguments attention{BatchSpace(batch_),
                              batch_.tokens(dispatch, attention_.queries),
                              batch_.tokens(dispatch, attention_.keys),
                              batch_.tokens(dispatch, attention_.values),
                              batch_.tokens(dispatch, attention_.output),
                              batch_.first_elements(dispatch, attention_.temperature),
                              attention_.min_length,
                              SmallDivisor(batch_.count()),
                              splits_,
                              split_tokens_,
                              reinterpret_cast<float*>(dispatch.scratch.address()),
                              reinterpret_cast<__half*>(dispatch.scratch.address() + sum_bytes()),
                              OverflowFlag(dispatch)};
    with_constant<16, 32, kMaxHeadDim>(head_dim_, [&](auto head_dim) {
      constexpr int kHeadDim = decltype(head_dim)::value;
      const auto launch_warps = [&](void (*kernel)(Arguments), int tiles) {
        const int bytes = kWarps * tiles * TokenTile<kHeadDim>::kBytes;
        launch_kernel(kernel, {dim3(divide_up(splits_ * batch_.count(), kWarps)), kThreads, bytes},
                      leave_l1_cache(kernel, resident_blocks() * bytes, shared_limit_,
                                     is_aligned() ? 0 : attention_.queries.count(), stream),
                      attention);
      };
      const std::int64_t rows = std::int64_t{batch_.count()} * kHeadDim;
      launch_warps(gram_matrices<kHeadDim>, 2);
      if (splits_ >= kManySplits) {
        launch_kernel(softmax_of_gram<kHeadDim, true>, one_thread_each(rows * kBlockSize), stream, attention);
      } else {
        launch_kernel(softmax_of_gram<kHeadDim, false>, one_thread_each(rows * std::min(kHeadDim, kWarpSize)),
                      stream, attention);
      }
      launch_warps(multiply_values<kHeadDim>, 1);
    });
  }

 private:
  /// Whether the copies are whole vectors, which bypass the L1 cache.
  bool is_aligned() const { return has_runs(attention_.queries, kHalf8Width); }
  int resident_blocks() const { return is_aligned() ? 5 : 3; }
  std::size_t sum_bytes() const { return sizeof(float) * splits_ * batch_.count() * sum_count(head_dim_); }

  ChannelAttention attention_;
  MatrixBatch batch_;
  int shared_limit_;
  int head_dim_;
  int split_tokens_ = 0;
  int splits_ = 0;
};

}  // namespace

bool fits_attention_kernel(const ChannelAttention& attention) {
  constexpr int kMaxMatrices = 1 << 24;
  const MatrixBatch batch = batch_of(attention);
  return attention.queries.shape.back() <= kMaxHeadDim && batch.fits_kernels() &&
         element_count(batch.shape()) <= kMaxMatrices;
}

std::unique_ptr<Kernel> make_attention(const ChannelAttention& attention, const Gpu& gpu) {
  return std::make_unique<ChannelAttentionKernel>(attention, gpu);
}

}  // namespace impasto::cuda
