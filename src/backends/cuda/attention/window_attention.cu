// Attention within windows of up to 256 keys, with a table of relative positions. All scores of a warp's 16
// queries fit its registers, so the softmax needs no running maximum, and is one stretch of code whose MMAs
// and exponentials overlap. A block loads its window once, while another block on the SM computes.
#include <bit>

#include "backends/cuda/attention/scores.cuh"
#include "backends/cuda/device/l1_cache.cuh"
#include "backends/cuda/device/warp.cuh"

namespace impasto::cuda {
namespace {

constexpr int kMaxWindowTiles = 4;
constexpr int kMaxWindowHeadDim = 32;

/// The half8 vectors of the table that a thread needs for a tile of keys.
constexpr int kTileEntries = Scores::kCount / 2;

/// The first bias is packed as [16 queries, tile of keys, entry, lane]. An entry is the A operands for two
/// fragments of scores.
struct WindowArguments : AttentionArguments {
  BlockOrder blocks;
  bool runs_ahead;
};

constexpr int resident_blocks(int tiles) { return tiles == 1 ? 6 : tiles == 2 ? 3 : 2; }

/// Returns the maximum score of each of a thread's two queries, or 0 if a mask has hidden all keys.
template <int Tiles>
__device__ float2 row_maxima(Scores (&scores)[Tiles]) {
  // Each of these is a chain of dependent instructions, so there are several for a query.
  float maxima[2][4];
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    scores[tile].for_each([&](float score, int fragment, int i) {
      float& maximum = maxima[i / 2][fragment % 2 * 2 + i % 2];
      maximum = tile == 0 && fragment < 2 ? score : fmaxf(maximum, score);
    });
  }
  const auto of_row = [](const float(&parts)[4]) {
    const auto larger = [](float a, float b) { return fmaxf(a, b); };
    const float maximum =
        warp_reduce<kQuadLanes>(larger(larger(parts[0], parts[1]), larger(parts[2], parts[3])), larger);
    return maximum == -INFINITY ? 0 : maximum;
  };
  return {of_row(maxima[0]), of_row(maxima[1])};
}

/// Prefetches a window's mask into the L2 cache, since no registers are left to load it ahead.
__device__ void prefetch_mask(const MatricesRef& mask, const BatchIndex& matrix) {
  constexpr int kStep = 32;
  with_float_type(mask.type, [&](auto zero) {
#pragma unroll 1
    for (int row = threadIdx.x; row < mask.rows; row += kWarpgroupThreads) {
      const auto* first = bias_row<decltype(zero)>(mask, matrix.offset(mask), row);
#pragma unroll 1
      for (int column = 0; column < mask.columns; column += kStep) prefetch(first + column);
    }
  });
}

/// Shared memory holds `Tiles` tiles each of queries, keys and values.
template <int HeadDim, int Tiles>
__global__ void __launch_bounds__(kWarpgroupThreads, resident_blocks(Tiles))
    attend_in_window(const __grid_constant__ WindowArguments attention) {
  extern __shared__ __align__(16) std::byte shared[];
  using Tile = TokenTile<HeadDim>;
  const auto tile_of = [&](int kind, int index) {
    return Tile{shared_address(shared) + (kind * Tiles + index) * Tile::kBytes};
  };
  const int first_row = warpgroup_warp() * kMmaSide;
  const int own_row = first_row + lane() % kMmaSide;
  const BatchIndex matrix(attention.batch, attention.blocks.own());
  const TokenRows tokens[] = {
      {attention.queries, matrix}, {attention.keys, matrix}, {attention.values, matrix}};
  const TokenRows output(attention.output, matrix);

  const auto* table = reinterpret_cast<const uint4*>(
                          element<__half>(attention.biases[0].data, matrix.offset(attention.biases[0]))) +
                      warpgroup_warp() * Tiles * kTileEntries * kWarpSize + lane();
  uint4 entries[Tiles][kTileEntries];
  const auto load_table = [&](int part, int tile) {
#pragma unroll
    for (int i = 0; i < kTileEntries; ++i)
      entries[tile][i] =
          table[((part * kTileTokens / kMmaSide * Tiles + tile) * kTileEntries + i) * kWarpSize];
  };
  begin_in_pair(attention.runs_ahead);
  int rows[3][Tiles];
#pragma unroll
  for (int i = 0; i < 3 * Tiles; ++i)
    rows[i / Tiles][i % Tiles] =
        tokens[i / Tiles].row(i % Tiles * kTileTokens + (i < Tiles ? own_row : KeyOrder::key_in(own_row)));
  const BatchRef& flags = attention.mask_flags;
  const bool has_mask =
      attention.bias_count > 1 &&
      (flags.data == nullptr || load_as_float(flags.data, flags.type, matrix.offset(flags)) != 0);
#pragma unroll
  for (int i = 0; i < Tiles; ++i) load_table(0, i);
#pragma unroll
  for (int i = 0; i < 3 * Tiles; ++i) {
    const int kind = i / Tiles;
    tile_of(kind, i % Tiles)
        .from_row(first_row)
        .template copy<Reads::Once>(kind == 0   ? attention.queries
                                    : kind == 1 ? attention.keys
                                                : attention.values,
                                    tokens[kind].offset(rows[kind][i % Tiles]));
  }
  commit_copies();
  if (Tiles > 1 && has_mask) prefetch_mask(attention.biases[1], matrix);
  await_copies(0);
  if (attention.temperature.data != nullptr) {
    const float temperature = temperature_of(attention, matrix);
#pragma unroll 1
    for (int i = 0; i < 2 * Tiles; ++i)
      tile_of(0, i).from_row(first_row).l2_normalize(attention.min_length, i < Tiles ? temperature : 1);
  }
  __syncthreads();

  const unsigned diagonal = diagonal_of(attention.inverse_scale);
#pragma unroll 1
  for (int part = 0; part < Tiles; ++part) {
    const int first_query = part * kTileTokens + first_row;
    if (first_query >= attention.queries.rows) break;
    const int output_row = output.row(first_query + lane() % kMmaSide);
    const Tile queries = tile_of(0, part).from_row(first_row);
    Scores scores[Tiles];
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < kTileEntries; ++i) {
        const uint4 entry = entries[tile][i];
        multiply_add(scores[tile].at[2 * i], uint2{entry.x, entry.y}, diagonal);
        multiply_add(scores[tile].at[2 * i + 1], uint2{entry.z, entry.w}, diagonal);
      }
      add_scores<HeadDim, 1>(queries, tile_of(1, tile), scores[tile]);
    }
    if (has_mask) {
      const MatricesRef& mask = attention.biases[1];
      with_float_type(mask.type, [&](auto zero) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          scores[tile].for_each([&](float& score, int, int) { score *= attention.scale; });
          add_bias_runs<decltype(zero)>(mask, matrix.offset(mask) + tile * kTileTokens, first_query,
                                        attention.keys.rows - tile * kTileTokens, scores[tile]);
        }
      });
    }
    if (attention.keys.rows < Tiles * kTileTokens) {
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile)
        hide_keys_from(attention.keys.rows - tile * kTileTokens, scores[tile]);
    }

    Exponent exponent(row_maxima(scores), has_mask ? 1 : attention.scale);
    if (exponent.is_large()) exponent.subtract_apart<Tiles>(scores);
    Fragments<HeadDim> results;
    float totals[4] = {};
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      exponent.apply(scores[tile]);
      multiply_values<HeadDim, 1>(scores[tile], tile_of(2, tile), results, totals);
      // The next queries' table takes the registers that these scores have left.
      if (part + 1 < Tiles) load_table(part + 1, tile);
    }
    divide_by_totals(results, totals, attention.zeroes_nan);
    queries.store(results, attention.output, output.offset(output_row));
  }
  end_in_pair(attention.runs_ahead);
}

int tiles_of(const Attention& attention) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(divide_up(attention.keys.token_count(), kTileTokens)));
}

/// Packs the distinct matrices of a table, each padded with zeros to `side` x `side`.
std::vector<Half> pack_table(const View& table, int side, const Program& program) {
  const Half* elements = program.storages[table.storage].constant->values<Half>().data();
  const Shape shape = distinct_part(table).shape;
  const int rank = table.rank();
  std::vector<Half> packed;
  for (std::int64_t matrix = 0; matrix < element_count({shape.begin(), shape.end() - 2}); ++matrix) {
    std::int64_t first = table.offset;
    for (std::int64_t axis = rank - 3, rest = matrix; axis >= 0; rest /= shape[axis--])
      first += rest % shape[axis] * table.strides[axis];
    for (int index = 0; index < side * side; ++index) {
      const int lane = index / kHalf8Width % kWarpSize;
      const int entry = index / kHalf8Width / kWarpSize;
      const int fragment = entry % kTileEntries * 2 + index % kHalf8Width / 4;
      const int query = entry / kTileEntries / (side / kTileTokens) * kMmaSide + lane / kQuadLanes +
                        index % 4 / 2 * kHalf8Width;
      const int key =
          entry / kTileEntries % (side / kTileTokens) * kTileTokens + KeyOrder::key_of(lane, fragment, index);
      const bool exists = query < table.shape[rank - 2] && key < table.shape[rank - 1];
      packed.push_back(exists ? elements[first + query * table.strides[rank - 2] + key] : Half(0.0F));
    }
  }
  return packed;
}

/// Returns the attention with the strides that its table has once it is packed.
Attention with_packed_table(Attention attention) {
  View& table = attention.biases[0];
  Shape shape = distinct_part(table).shape;
  std::fill(shape.end() - 2, shape.end(), tiles_of(attention) * kTileTokens);
  const Strides strides = dense_strides(shape);
  for (int axis = 0; axis < table.rank(); ++axis) table.strides[axis] = shape[axis] > 1 ? strides[axis] : 0;
  return attention;
}

class WindowAttention final : public CudaKernel {
 public:
  WindowAttention(const Attention& attention, const Gpu& gpu, const Program& program)
      : attention_(with_packed_table(attention)),
        table_(upload(pack_table(attention.biases[0], tiles_of(attention) * kTileTokens, program))),
        shared_limit_(gpu.shared_bytes) {}

  std::string name() const override { return "mma window attention"; }
  bool is_reversible() const override { return true; }
  bool runs_in_pairs() const override { return true; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    WindowArguments attention{{dispatch, attention_}};
    attention.blocks = BlockOrder({0, attention.batch.count}, stream);
    attention.runs_ahead = stream.runs_ahead;
    attention.biases[0].data = table_.data();
    with_constant<kMmaSide, kMaxWindowHeadDim>(
        round_up(head_dim_of(attention_), kMmaSide), [&](auto head_dim) {
          with_constant<1, 2, kMaxWindowTiles>(tiles_of(attention_), [&](auto tiles) {
            constexpr int kHeadDim = decltype(head_dim)::value;
            constexpr int kTiles = decltype(tiles)::value;
            const auto kernel = attend_in_window<kHeadDim, kTiles>;
            constexpr int kBytes = 3 * kTiles * TokenTile<kHeadDim>::kBytes;
            const std::int64_t elements =
                kTiles > 1 && attention.keys.run < kHalf8Width
                    ? attention_.output.token_count() * attention.batch.count * kHeadDim
                    : 0;
            launch_kernel(
                kernel, {dim3(attention.batch.count), kWarpgroupThreads, kBytes},
                leave_l1_cache(kernel, resident_blocks(kTiles) * kBytes, shared_limit_, elements, stream),
                attention);
          });
        });
  }

 private:
  Attention attention_;
  DeviceMemory table_;
  int shared_limit_;
};

}  // namespace

std::unique_ptr<Kernel> make_window_attention(const Attention& attention, const Gpu& gpu,
                                              const CompileContext& context) {
  const std::int64_t keys = attention.keys.token_count();
  const auto has_pairs = [](const View& tokens) {
    return tokens.type == DataType::Float16 && has_runs(tokens, 2);
  };
  const bool has_plain_mask = attention.biases.size() < 2 ||
                              (attention.biases.size() == 2 && has_runs(attention.biases[1], kHalf8Width));
  if (context.precision != Precision::Fp16 || head_dim_of(attention) > kMaxWindowHeadDim ||
      keys > kMaxWindowTiles * kTileTokens || attention.queries.token_count() > keys ||
      !has_pairs(attention.queries) || !has_pairs(attention.keys) || !has_pairs(attention.values) ||
      !has_plain_mask)
    return nullptr;
  const int tiles = tiles_of(attention);
  if (resident_blocks(tiles) * 3 * tiles * TokenTile<kMaxWindowHeadDim>::kBytes > gpu.shared_bytes ||
      !has_table(attention, context.program) || !batch_of(with_packed_table(attention)).fits_kernels())
    return nullptr;
  return std::make_unique<WindowAttention>(attention, gpu, context.program);
}

}  // namespace impasto::cuda
