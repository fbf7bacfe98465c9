// Attention between channels, in three kernels: the Gram matrices of queries and keys over parts of the
// tokens, their softmax, and its product with the values. In the first and the last, each warp works alone on
// one part.
#include "backends/cuda/attention/tiles.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kDeepest = 64;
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
  int parts;
  int part_tokens;
  /// [part, matrix, query channel + 2, key channel]. The last two rows are the squared lengths of the queries
  /// and of the keys.
  float* sums;
  __half* shares;  ///< [matrix, query channel, key channel]
  OverflowFlag overflow;
};

constexpr int sum_count(int depth) { return (depth + 2) * depth; }

/// Neighbouring warps take neighbouring heads, whose channels share cache lines.
struct WarpPart {
  __device__ explicit WarpPart(const Arguments& attention)
      : number(blockIdx.x * kWarps + threadIdx.x / kWarpSize) {
    int part = number;
    matrix = attention.matrices.split(part);
    begin = part * attention.part_tokens;
    end = min(begin + attention.part_tokens, attention.queries.rows);
  }

  int number, matrix, begin, end;
};

template <int Depth>
__device__ TokenTile<Depth> own_tile(int index, int count) {
  extern __shared__ __align__(16) std::byte shared[];
  return {shared_address(shared) + (threadIdx.x / kWarpSize * count + index) * TokenTile<Depth>::kBytes};
}

/// Where the tokens of one warp's tile lie. Each lane knows two.
class TileRows {
 public:
  __device__ TileRows(const TokenRows& tokens, int top)
      : tokens_(tokens), upper_(tokens.row(top + lane())), lower_(tokens.row(top + kWarpSize + lane())) {}

  /// For the 16 rows from `first` on.
  __device__ int offset(int first) const {
    return tokens_.offset(
        __shfl_sync(kAllLanes, first < kWarpSize ? upper_ : lower_, first + lane() % kMmaSide));
  }

  template <int Depth>
  __device__ void load(TokenTile<Depth> tile, const TokensRef& from, const OverflowFlag& overflow) const {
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

__device__ float squared_length(unsigned bits) {
  const float2 pair = __half22float2(as_pair(bits));
  return pair.x * pair.x + pair.y * pair.y;
}

template <int Depth>
__global__ void __launch_bounds__(kThreads) sum_products(const __grid_constant__ Arguments attention) {
  constexpr int kBlocks = Depth / kMmaSide;
  const WarpPart part(attention);
  const BatchIndex matrix(attention.batch, part.matrix);
  const TokenTile<Depth> queries = own_tile<Depth>(0, 2);
  const TokenTile<Depth> keys = own_tile<Depth>(1, 2);
  begin_item();
  if (part.begin >= part.end) return;

  Fragments<Depth> products[kBlocks];
  float lengths[2][2 * kBlocks] = {};  // Of the queries and the keys, for the channels `8 * i + quad()`.
#pragma unroll 1
  for (int top = part.begin; top < part.end; top += kTileTokens) {
    __syncwarp();
    const TileRows query_rows({attention.queries, matrix}, top);
    const TileRows key_rows({attention.keys, matrix}, top);
    query_rows.load(queries, attention.queries, attention.overflow);
    key_rows.load(keys, attention.keys, attention.overflow);
    await_tiles();
#pragma unroll 1
    for (int token = 0; token < kTileTokens; token += kMmaSide) {
      uint4 factors[2][kBlocks];
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const int side = i / kBlocks;
        const int block = i % kBlocks;
        const uint4& matrices = factors[side][block] = load_transposed_matrices(
            (side == 0 ? queries : keys)
                .at(token + lane() / kMmaSide * kOctet + lane() % kOctet, 2 * block + lane() / kOctet % 2));
        lengths[side][2 * block] += squared_length(matrices.x) + squared_length(matrices.z);
        lengths[side][2 * block + 1] += squared_length(matrices.y) + squared_length(matrices.w);
      }
#pragma unroll
      for (int i = 0; i < kBlocks * kBlocks; ++i) {
        const uint4& right = factors[1][i % kBlocks];
        multiply_add(products[i / kBlocks].at[i % kBlocks * 2], factors[0][i / kBlocks], right.x, right.z);
        multiply_add(products[i / kBlocks].at[i % kBlocks * 2 + 1], factors[0][i / kBlocks], right.y,
                     right.w);
      }
    }
  }

  float* sums = attention.sums + std::int64_t{part.number} * sum_count(Depth);
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    products[block].for_each([&](const float& value, int fragment, int i) {
      if (i % 2 == 0)
        store_vector<2>(sums + (block * kMmaSide + Fragments<Depth>::row(i)) * Depth +
                            Fragments<Depth>::column(fragment, i),
                        &value);
    });
  }
#pragma unroll
  for (int i = 0; i < 4 * kBlocks; ++i) {
    const float total = warp_sum<kQuadLanes>(lengths[i / (2 * kBlocks)][i % (2 * kBlocks)]);
    if (lane() % kQuadLanes == 0) sums[Depth * Depth + i * kOctet + quad()] = total;
  }
}

/// Each `Depth` lanes, or each warp, takes a row of one matrix. With many parts, a whole block shares them.
template <int Depth, bool SharesParts>
__global__ void __launch_bounds__(kBlockSize) softmax_of_sums(const __grid_constant__ Arguments attention) {
  constexpr int kLanes = std::min(Depth, kWarpSize);
  constexpr int kOwn = Depth / kLanes;
  constexpr int kGroups = SharesParts ? kBlockSize / kLanes : 1;
  const int rows = attention.batch.count * Depth;
  const int item = static_cast<int>(begin_item() / (kGroups * kLanes));
  const int number = min(item, rows - 1) / Depth;
  const int row = item % Depth;
  const int first = threadIdx.x % kLanes;

  float totals[2 * kOwn + 1] = {};  // The products, the keys' squared lengths and the query's.
#pragma unroll 8
  for (int part = threadIdx.x / kLanes % kGroups; part < attention.parts; part += kGroups) {
    const float* sums =
        attention.sums + (std::int64_t{part} * attention.batch.count + number) * sum_count(Depth);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      totals[i] += sums[row * Depth + first + i * kLanes];
      totals[kOwn + i] += sums[(Depth + 1) * Depth + first + i * kLanes];
    }
    totals[2 * kOwn] += sums[Depth * Depth + row];
  }
  if constexpr (SharesParts) {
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
  const float scale =
      load_real(temperature.data, temperature.type, BatchIndex(attention.batch, number).offset(temperature));
  float scores[kOwn];
  float largest = -INFINITY;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    scores[i] = first + i * kLanes < attention.keys.columns
                    ? totals[i] / length(totals[2 * kOwn]) / length(totals[kOwn + i]) * scale
                    : -INFINITY;
    largest = fmaxf(largest, scores[i]);
  }
  largest = warp_reduce<kLanes>(largest, [](float a, float b) { return fmaxf(a, b); });
  float total = 0;
#pragma unroll
  for (float& score : scores) total += score = __expf(score - largest);
  total = warp_sum<kLanes>(total);
  if (item >= rows || threadIdx.x % (kGroups * kLanes) >= kLanes) return;
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    attention.shares[std::int64_t{item} * Depth + first + i * kLanes] = __float2half(scores[i] / total);
}

template <int Depth>
__global__ void __launch_bounds__(kThreads) mix_values(const __grid_constant__ Arguments attention) {
  const WarpPart part(attention);
  const BatchIndex matrix(attention.batch, part.matrix);
  const TokenTile<Depth> values = own_tile<Depth>(0, 1);
  begin_item();
  if (part.begin >= part.end) return;

  unsigned shares[Depth / kOctet][Depth / kOctet];  // [eight query channels, eight key channels]
  const __half* own =
      attention.shares + (std::int64_t{part.matrix} * Depth + quad()) * Depth + lane() % kQuadLanes * 2;
#pragma unroll
  for (int i = 0; i < Depth * Depth / 64; ++i) {
    const int row = i / (Depth / kOctet);
    const int column = i % (Depth / kOctet);
    shares[row][column] = *reinterpret_cast<const unsigned*>(own + (row * Depth + column) * kOctet);
  }
#pragma unroll 1
  for (int top = part.begin; top < part.end; top += kTileTokens) {
    __syncwarp();
    const TileRows results({attention.output, matrix}, top);
    TileRows({attention.values, matrix}, top).load(values, attention.values, attention.overflow);
    await_tiles();
#pragma unroll 1
    for (int token = 0; token < kTileTokens; token += kMmaSide) {
      Fragments<Depth> sums;
#pragma unroll
      for (int octet = 0; octet < Depth / kOctet; octet += 2) {
        const uint4 left = load_matrices(values.at(token + lane() % kMmaSide, octet + lane() / kMmaSide));
#pragma unroll
        for (int row = 0; row < Depth / kOctet; ++row)
          multiply_add(sums.at[row], left, shares[row][octet], shares[row][octet + 1]);
      }
      values.from_row(token).store(sums, attention.output, results.offset(token));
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
        depth_(std::max<int>(std::bit_ceil<unsigned>(attention.queries.shape.back()), kMmaSide)) {
    constexpr int kWarpsPerMultiprocessor = 20;
    const auto tokens = static_cast<int>(attention.queries.token_count());
    const int wanted = divide_up(gpu.multiprocessors * kWarpsPerMultiprocessor, batch_.count());
    part_tokens_ = round_up(divide_up(tokens, wanted), kTileTokens);
    parts_ = divide_up(tokens, part_tokens_);
  }

  std::string name() const override { return "mma channel attention"; }
  std::size_t scratch_bytes() const override {
    return sum_bytes() + sizeof(Half) * batch_.count() * depth_ * depth_;
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    constexpr int kManyParts = 16;
    const Arguments attention{BatchSpace(batch_),
                              batch_.tokens(dispatch, attention_.queries),
                              batch_.tokens(dispatch, attention_.keys),
                              batch_.tokens(dispatch, attention_.values),
                              batch_.tokens(dispatch, attention_.output),
                              batch_.first_elements(dispatch, attention_.temperature),
                              attention_.min_length,
                              SmallDivisor(batch_.count()),
                              parts_,
                              part_tokens_,
                              reinterpret_cast<float*>(dispatch.scratch.address()),
                              reinterpret_cast<__half*>(dispatch.scratch.address() + sum_bytes()),
                              OverflowFlag(dispatch)};
    with_constant<16, 32, kDeepest>(depth_, [&](auto depth) {
      constexpr int kDepth = decltype(depth)::value;
      const auto launch_warps = [&](void (*kernel)(Arguments), int tiles) {
        grant_shared_memory(kernel, shared_limit_);
        launch_kernel(kernel,
                      {dim3(divide_up(parts_ * batch_.count(), kWarps)), kThreads,
                       kWarps * tiles * TokenTile<kDepth>::kBytes},
                      stream, attention);
      };
      const std::int64_t rows = std::int64_t{batch_.count()} * kDepth;
      launch_warps(sum_products<kDepth>, 2);
      if (parts_ >= kManyParts) {
        launch_kernel(softmax_of_sums<kDepth, true>, one_thread_each(rows * kBlockSize), stream, attention);
      } else {
        launch_kernel(softmax_of_sums<kDepth, false>, one_thread_each(rows * std::min(kDepth, kWarpSize)),
                      stream, attention);
      }
      launch_warps(mix_values<kDepth>, 1);
    });
  }

 private:
  std::size_t sum_bytes() const { return sizeof(float) * parts_ * batch_.count() * sum_count(depth_); }

  ChannelAttention attention_;
  MatrixBatch batch_;
  int shared_limit_;
  int depth_;
  int part_tokens_ = 0;
  int parts_ = 0;
};

}  // namespace

bool fits_attention_kernel(const ChannelAttention& attention) {
  constexpr int kMaxMatrices = 1 << 24;
  const MatrixBatch batch = batch_of(attention);
  return attention.queries.shape.back() <= kDeepest && batch.fits_kernels() &&
         element_count(batch.shape()) <= kMaxMatrices;
}

std::unique_ptr<Kernel> make_attention(const ChannelAttention& attention, const Gpu& gpu) {
  return std::make_unique<ChannelAttentionKernel>(attention, gpu);
}

}  // namespace impasto::cuda
