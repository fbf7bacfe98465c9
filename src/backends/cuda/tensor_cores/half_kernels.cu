#include "backends/cuda/tensor_cores/kernel/convolve.cuh"
#include "backends/cuda/tensor_cores/kernel/statistics.cuh"

namespace impasto::cuda {
namespace {

/// The simple epilogue, with pooling or statistics.
template <int Fragments, int Columns>
class HalfFinisher {
 public:
  using ThreadSums = Sums<Fragments, Columns, order_for(Columns).run>;
  static constexpr bool kReportsInfinities = true;

  __device__ void resume(const TileArguments& conv, const Slab& slab) {
    if (conv.moments != nullptr) moments_.load(conv, slab);
  }

  __device__ void finish_tile(const TileArguments& conv, const Slab& slab, const ThreadSums& sums,
                              Position first) {
    if (conv.partial.data != nullptr)
      return with_real_type(conv.partial.type,
                            [&](auto zero) { store_partial_sums<decltype(zero)>(conv, slab, sums, first); });
    HalfTile<ThreadSums> tile(conv, slab, sums, first);
    tile.apply(conv.simple);
    if (conv.max_pool) tile.pool();
    tile.store();
    if (conv.moments != nullptr) moments_.add(conv, tile, first);
  }

  __device__ void finish_all(const TileArguments& conv, const Slab& slab) const {
    if (conv.moments != nullptr) moments_.store(conv, slab);
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
#pragma unroll 1
    for (unsigned i = threadIdx.x * blocks + block; i < conv.partial.total_count; i += blockDim.x * blocks)
      conv.partial.totals[i] = {};
  }

 private:
  template <class Stored>
  __device__ static void store_partial_sums(const TileArguments& conv, const Slab& slab,
                                            const ThreadSums& sums, Position first) {
    const StoreArguments& store = conv.store;
    if (first.column >= conv.phase_columns) return;
    Stored* pixel = reinterpret_cast<Stored*>(conv.partial.data + split(conv) * conv.partial.split_bytes) +
                    (first.row * conv.phase_columns + first.column) * kPlaceWidth;
    const float bias_share = split(conv) == 0 ? 1 : 0;
#pragma unroll
    for (int value = 0; value < ThreadSums::kValues; value += kPlaceWidth) {
      const ColumnPlace place = slab.place(ThreadSums::column_of(value));
      if (place.channel >= store.channels) continue;
      const int phase =
          (image() * store.row_phases + place.row_phase) * store.column_phases + place.column_phase;
      const unsigned map = static_cast<unsigned>(phase * store.channels + place.channel) / kPlaceWidth;
      const float* bias = &slab.bias[ThreadSums::column_of(value)];
#pragma unroll
      for (int row = 0; row < ThreadSums::kRows; ++row) {
        const auto part = [&](int i) { return sums.at(row, value + i) + bias_share * bias[i]; };
        const float parts[]{part(0), part(1), part(2), part(3)};
        if (first.row + row < conv.phase_rows)
          store_vector<kPlaceWidth>(pixel + (map * conv.phase_rows + row) * conv.phase_columns * kPlaceWidth,
                                    parts);
      }
    }
  }

  WarpMoments<ThreadSums> moments_;
};

}  // namespace

void launch_half_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  launch_tiles<HalfFinisher, Finish::Halves>(launch, arguments, stream);
}

}  // namespace impasto::cuda
