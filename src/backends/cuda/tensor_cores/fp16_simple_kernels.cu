#include "backends/cuda/tensor_cores/kernel/convolve.cuh"
#include "backends/cuda/tensor_cores/kernel/statistics.cuh"

namespace impasto::cuda {
namespace {

/// The simple epilogue in fp16, with pooling or instance norm statistics. For split-K it stores the partial
/// sums instead.
template <int Fragments, int Columns>
class Fp16SimpleEpilogue {
 public:
  using ThreadAccumulators = Accumulators<Fragments, Columns, order_for(Columns).run>;
  static constexpr bool kReportsInfinities = true;

  __device__ void resume(const TileArguments& conv, const NTile& n_tile) {
    if (conv.moments != nullptr) moments_.load(conv, n_tile);
  }

  __device__ void run_tile(const TileArguments& conv, const NTile& n_tile, const ThreadAccumulators& acc,
                           Position first) {
    if (conv.partial.data != nullptr)
      return with_float_type(conv.partial.type, [&](auto zero) {
        store_partial_sums<decltype(zero)>(conv, n_tile, acc, first);
      });
    Fp16Tile<ThreadAccumulators> tile(conv, n_tile, acc, first);
    tile.apply(conv.simple);
    if (conv.max_pool) tile.pool();
    tile.store();
    if (conv.moments != nullptr) moments_.add(conv, tile, first);
  }

  __device__ void finalize(const TileArguments& conv, const NTile& n_tile) const {
    if (conv.moments != nullptr) moments_.store(conv, n_tile);
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
#pragma unroll 1
    for (unsigned i = threadIdx.x * blocks + block; i < conv.partial.total_count; i += blockDim.x * blocks)
      conv.partial.totals[i] = {};
  }

 private:
  template <class Stored>
  __device__ static void store_partial_sums(const TileArguments& conv, const NTile& n_tile,
                                            const ThreadAccumulators& acc, Position first) {
    const EpilogueArguments& store = conv.store;
    if (first.column >= conv.phase_columns) return;
    Stored* pixel =
        reinterpret_cast<Stored*>(conv.partial.data + split_index(conv) * conv.partial.split_bytes) +
        (first.row * conv.phase_columns + first.column) * kPlaceWidth;
    const float bias_share = split_index(conv) == 0 ? 1 : 0;
#pragma unroll
    for (int value = 0; value < ThreadAccumulators::kValues; value += kPlaceWidth) {
      const ColumnPlace place = n_tile.place(ThreadAccumulators::column_of(value));
      if (place.channel >= store.channels) continue;
      const int phase =
          (image() * store.row_phases + place.row_phase) * store.column_phases + place.column_phase;
      const unsigned map = static_cast<unsigned>(phase * store.channels + place.channel) / kPlaceWidth;
      const float* bias = &n_tile.bias[ThreadAccumulators::column_of(value)];
#pragma unroll
      for (int row = 0; row < ThreadAccumulators::kRows; ++row) {
        const auto part = [&](int i) { return acc.at(row, value + i) + bias_share * bias[i]; };
        const float parts[]{part(0), part(1), part(2), part(3)};
        if (first.row + row < conv.phase_rows)
          store_vector<kPlaceWidth>(pixel + (map * conv.phase_rows + row) * conv.phase_columns * kPlaceWidth,
                                    parts);
      }
    }
  }

  WarpMoments<ThreadAccumulators> moments_;
};

}  // namespace

void launch_fp16_simple_tiles(const TileLaunch& launch, const TileArguments& arguments,
                              const Stream& stream) {
  launch_tiles<Fp16SimpleEpilogue, EpilogueKind::Fp16Simple>(launch, arguments, stream);
}

}  // namespace impasto::cuda
