#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/convolve.cuh"

namespace impasto::cuda {
namespace {

/// Any epilogue and any output, in float32.
template <int Fragments, int Columns>
struct FloatFinisher {
  using ThreadSums = Sums<Fragments, Columns, kPlaceWidth>;
  static constexpr bool kReportsInfinities = false;

  /// The sums queue up in passes, so that the kernel holds one copy of the interpreter.
  static constexpr int kPassRows = std::min(ThreadSums::kRows, 4);
  static constexpr int kPassesDown = ThreadSums::kRows / kPassRows;
  static constexpr int kPasses = kPassesDown * ThreadSums::kValues / kPlaceWidth;

  __device__ static int first_row(int pass) { return pass % kPassesDown * kPassRows; }
  __device__ static int first_value(int pass) { return pass / kPassesDown * kPlaceWidth; }

  __device__ void resume(const TileArguments& /*conv*/, const Slab& /*slab*/) const {}

  __device__ void finish_tile(const TileArguments& conv, const Slab& slab, const ThreadSums& sums,
                              Position first) const {
    const StoreArguments& store = conv.store;
    const float factor = store.sum_factor != nullptr ? *store.sum_factor : 1;
    float queue[kPasses][kPassRows * kPlaceWidth];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
      for (int i = 0; i < kPassRows * kPlaceWidth; ++i) {
        const int value = first_value(pass) + i % kPlaceWidth;
        queue[pass][i] = sums.at(first_row(pass) + i / kPlaceWidth, value) * factor +
                         slab.bias[ThreadSums::column_of(value)];
      }
    }
#pragma unroll 1
    for (int pass = 0; pass < kPasses; ++pass) {
      const ColumnPlace place = slab.place(ThreadSums::column_of(first_value(pass)));
      const Patch patch{(first.row + first_row(pass)) * store.row_phases + place.row_phase,
                        first.column * store.column_phases + place.column_phase, place.channel};
      finish_values<kPlaceWidth>(store, image(), patch, queue[0]);
#pragma unroll
      for (int later = 1; later < kPasses; ++later) assign(queue[later - 1], queue[later]);
    }
  }

  __device__ void finish_all(const TileArguments& /*conv*/, const Slab& /*slab*/) const {}
};

}  // namespace

void launch_float_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  launch_tiles<FloatFinisher, Finish::Floats>(launch, arguments, stream);
}

}  // namespace impasto::cuda
