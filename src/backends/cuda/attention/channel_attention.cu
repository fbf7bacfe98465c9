// Channel attention in three kernels: the Gram matrices of queries and keys with split-K over the tokens,
// their softmax, and its GEMM with the values. In the first and the last kernel, each warp works alone on one
// split of the tokens. In fp32 (bf16x3), each operand has `Parts` = 2 bf16 parts.
#include <bit>

#include "backends/cuda/attention/tiles.cuh"
#include "backends/cuda/device/l1_cache.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kMaxHeadDim = 64;
constexpr int kMaxWarps = 4;
constexpr int kMaxThreads = kMaxWarps * kWarpSize;

struct Arguments {
  BatchSpace batch;
  TokensRef queries;
  TokensRef keys;
  TokensRef values;
  TokensRef output;
  BatchRef temperature;
  float min_length;
  int softmax_channels;  ///< The channels of the keys without their padding.
  SmallDivisor matrices;
  int splits;
  int split_tokens;
  /// The partial Gram matrices, as [split, matrix, query channel + 2, key channel]. The last two rows are the
  /// squared norms of the queries and of the keys.
  float* partial_sums;
  float* probabilities;  ///< The softmax, as [matrix, query channel, key channel].
  OverflowFlag overflow;
};

constexpr int sum_count(int head_dim) { return (head_dim + 2) * head_dim; }

/// The matrix and the tokens of one warp. Adjacent warps take adjacent heads, whose channels share cache
/// lines.
struct WarpSplit {
  __device__ explicit WarpSplit(const Arguments& attention)
      : number((blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize) {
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

  template <int Parts, int Columns>
  __device__ void load(TokenTile<Columns> tile, const TokensRef& from, const OverflowFlag& overflow) const {
#pragma unroll 1
    for (int first = 0; first < kTileTokens; first += kMmaSide)
      tile.from_row(first).template load_parts<Parts, Reads::Once>(from, offset(first), overflow);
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

/// Returns the sum of the squares of the two values in one word of each part.
template <int Parts>
__device__ float squared_norm(const uint4 (&parts)[Parts], unsigned uint4::* word) {
  const float2 pair = Parts == 1 ? __half22float2(as_pair(parts[0].*word))
                                 : Bf16Split::sum(parts[0].*word, parts[Parts - 1].*word);
  return pair.x * pair.x + pair.y * pair.y;
}

template <int HeadDim, int Parts>
__global__ void __launch_bounds__(kMaxThreads) gram_matrices(const __grid_constant__ Arguments attention) {
  constexpr int kBlocks = HeadDim / kMmaSide;
  const WarpSplit split(attention);
  const BatchIndex matrix(attention.batch, split.matrix);
  const auto queries = own_tile<Parts * HeadDim>(0, 2);
  const auto keys = own_tile<Parts * HeadDim>(1, 2);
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
    query_rows.load<Parts>(queries, attention.queries, attention.overflow);
    key_rows.load<Parts>(keys, attention.keys, attention.overflow);
    await_tiles();
#pragma unroll 1
    for (int token = 0; token < kTileTokens; token += kMmaSide) {
      uint4 operands[2][kBlocks][Parts];
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const int side = i / kBlocks;
        const int block = i % kBlocks;
        uint4(&parts)[Parts] = operands[side][block];
#pragma unroll
        for (int part = 0; part < Parts; ++part) {
          parts[part] =
              load_transposed_matrices((side == 0 ? queries : keys)
                                           .at(token + lane() / kMmaSide * kHalf8Width + lane() % kHalf8Width,
                                               2 * (part * kBlocks + block) + lane() / kHalf8Width % 2));
        }
        squared_norms[side][2 * block] += squared_norm(parts, &uint4::x) + squared_norm(parts, &uint4::z);
        squared_norms[side][2 * block + 1] += squared_norm(parts, &uint4::y) + squared_norm(parts, &uint4::w);
      }
#pragma unroll
      for (int i = 0; i < kBlocks * kBlocks; ++i) {
        uint4 right[Parts];
#pragma unroll
        for (int part = 0; part < Parts; ++part) {
          const uint4& matrices = operands[1][i % kBlocks][part];
          right[part] = {matrices.x, matrices.z, matrices.y, matrices.w};
        }
        multiply_parts(gram[i / kBlocks].at[i % kBlocks * 2], gram[i / kBlocks].at[i % kBlocks * 2 + 1],
                       operands[0][i / kBlocks], right);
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
    scores[i] = first + i * kLanes < attention.softmax_channels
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
    attention.probabilities[std::int64_t{item} * HeadDim + first + i * kLanes] = scores[i] / total;
}

template <int HeadDim, int Parts>
__global__ void __launch_bounds__(kMaxThreads) multiply_values(const __grid_constant__ Arguments attention) {
  constexpr int kBlocks = HeadDim / kMmaSide;
  const WarpSplit split(attention);
  const BatchIndex matrix(attention.batch, split.matrix);
  const auto values = own_tile<Parts * HeadDim>(0, 1);
  begin_item();
  if (split.begin >= split.end) return;

  uint4 probabilities[kBlocks][kBlocks][Parts];  // [16 query channels, 16 key channels]
  const float* own = attention.probabilities + (std::int64_t{split.matrix} * HeadDim + quad()) * HeadDim +
                     lane() % kQuadLanes * 2;
#pragma unroll
  for (int i = 0; i < kBlocks * kBlocks * Parts; ++i) {
    const int row = i / Parts / kBlocks;
    const int column = i / Parts % kBlocks;
    const auto word = [&](int index) {
      const float2 pair = *reinterpret_cast<const float2*>(
          own + ((2 * row + index / 2) * HeadDim + 2 * column + index % 2) * kHalf8Width);
      return part_of<Parts>(pair.x, pair.y, i % Parts);
    };
    probabilities[row][column][i % Parts] = {word(0), word(1), word(2), word(3)};
  }
#pragma unroll 1
  for (int top = split.begin; top < split.end; top += kTileTokens) {
    __syncwarp();
    const TileRows results({attention.output, matrix}, top);
    TileRows({attention.values, matrix}, top).load<Parts>(values, attention.values, attention.overflow);
    await_tiles();
#pragma unroll 1
    for (int token = 0; token < kTileTokens; token += kMmaSide) {
      Fragments<HeadDim> acc;
#pragma unroll
      for (int column = 0; column < kBlocks; ++column) {
        uint4 left[Parts];
#pragma unroll
        for (int part = 0; part < Parts; ++part)
          left[part] = load_matrices(
              values.at(token + lane() % kMmaSide, 2 * (part * kBlocks + column) + lane() / kMmaSide));
#pragma unroll
        for (int row = 0; row < kBlocks; ++row)
          multiply_parts(acc.at[2 * row], acc.at[2 * row + 1], left, probabilities[row][column]);
      }
      values.from_row(token).store_results(acc, attention.output, results.offset(token), attention.overflow);
    }
  }
}

MatrixBatch batch_of(const ChannelAttention& attention) {
  return {{&attention.output, &attention.queries, &attention.keys, &attention.values},
          {{attention.temperature, 0}}};
}

class ChannelAttentionKernel final : public CudaKernel {
 public:
  ChannelAttentionKernel(const ChannelAttention& attention, const Gpu& gpu, Precision precision)
      : attention_(attention),
        batch_(batch_of(attention)),
        shared_limit_(gpu.shared_bytes),
        head_dim_(std::max<int>(std::bit_ceil<unsigned>(attention.queries.shape.back()), kMmaSide)),
        parts_(precision == Precision::Fp16 ? 1 : 2) {
    // Tensor cores round towards zero, which over more tokens would add up to more than fp32 may lose.
    constexpr int kMaxBf16x3Tokens = 512;
    const auto tokens = static_cast<int>(attention.queries.token_count());
    const int wanted = divide_up(gpu.multiprocessors * resident_warps(), batch_.count());
    split_tokens_ = round_up(divide_up(tokens, wanted), kTileTokens);
    if (parts_ > 1) split_tokens_ = std::min(split_tokens_, kMaxBf16x3Tokens);
    splits_ = divide_up(tokens, split_tokens_);
  }

  std::string name() const override {
    return parts_ > 1 ? "mma channel attention, bf16x3" : "mma channel attention";
  }
  std::size_t scratch_bytes() const override {
    return sum_bytes() + sizeof(float) * batch_.count() * head_dim_ * head_dim_;
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Arguments attention{BatchSpace(batch_),
                              batch_.tokens(dispatch, attention_.queries),
                              batch_.tokens(dispatch, attention_.keys),
                              batch_.tokens(dispatch, attention_.values),
                              batch_.tokens(dispatch, attention_.output),
                              batch_.first_elements(dispatch, attention_.temperature),
                              attention_.min_length,
                              static_cast<int>(attention_.keys.shape.back()) - attention_.padding_channels,
                              SmallDivisor(batch_.count()),
                              splits_,
                              split_tokens_,
                              reinterpret_cast<float*>(dispatch.scratch.address()),
                              reinterpret_cast<float*>(dispatch.scratch.address() + sum_bytes()),
                              OverflowFlag(dispatch)};
    with_constant<16, 32, kMaxHeadDim>(head_dim_, [&](auto head_dim) {
      with_constant<1, 2>(parts_, [&](auto parts) {
        launch_as<decltype(head_dim)::value, decltype(parts)::value>(attention, stream);
      });
    });
  }

 private:
  template <int HeadDim, int Parts>
  void launch_as(const Arguments& attention, const Stream& stream) const {
    constexpr int kManySplits = 16;
    const auto launch_warps = [&](void (*kernel)(Arguments), int tiles) {
      const int warp_bytes = tiles * TokenTile<Parts * HeadDim>::kBytes;
      const int warps = std::min(kMaxWarps, shared_limit_ / warp_bytes);
      launch_kernel(kernel,
                    {dim3(divide_up(splits_ * batch_.count(), warps)), warps * kWarpSize, warps * warp_bytes},
                    leave_l1_cache(kernel, resident_warps() * warp_bytes, shared_limit_,
                                   is_aligned() ? 0 : attention_.queries.count(), stream),
                    attention);
    };
    const std::int64_t rows = std::int64_t{batch_.count()} * HeadDim;
    launch_warps(gram_matrices<HeadDim, Parts>, 2);
    if (splits_ >= kManySplits) {
      launch_kernel(softmax_of_gram<HeadDim, true>, one_thread_each(rows * kBlockSize), stream, attention);
    } else {
      launch_kernel(softmax_of_gram<HeadDim, false>, one_thread_each(rows * std::min(HeadDim, kWarpSize)),
                    stream, attention);
    }
    launch_warps(multiply_values<HeadDim, Parts>, 1);
  }

  /// Whether the copies are whole vectors, which bypass the L1 cache.
  bool is_aligned() const { return parts_ == 1 && has_runs(attention_.queries, kHalf8Width); }
  int resident_warps() const { return is_aligned() && head_dim_ == kMmaSide ? 20 : 12; }
  std::size_t sum_bytes() const { return sizeof(float) * splits_ * batch_.count() * sum_count(head_dim_); }

  ChannelAttention attention_;
  MatrixBatch batch_;
  int shared_limit_;
  int head_dim_;
  int parts_;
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

std::unique_ptr<Kernel> make_attention(const ChannelAttention& attention, const Gpu& gpu,
                                       Precision precision) {
  return std::make_unique<ChannelAttentionKernel>(attention, gpu, precision);
}

}  // namespace impasto::cuda
