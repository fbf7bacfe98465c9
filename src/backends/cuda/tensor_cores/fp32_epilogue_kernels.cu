#include "backends/cuda/convolution/fp32_epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/convolve.cuh"

namespace impasto::cuda {
namespace {

/// The fp32 epilogue, which supports any bytecode and any output.
template <int Fragments, int Columns>
struct Fp32Epilogue {
  using ThreadAccumulators = Accumulators<Fragments, Columns, kPlaceWidth>;
  static constexpr bool kReportsInfinities = false;

  /// The accumulators queue up in passes, so that the kernel holds only one copy of the interpreter.
  static constexpr int kPassRows = std::min(ThreadAccumulators::kRows, 4);
  static constexpr int kPassesDown = ThreadAccumulators::kRows / kPassRows;
  static constexpr int kPasses = kPassesDown * ThreadAccumulators::kValues / kPlaceWidth;

  __device__ static int first_row(int pass) { return pass % kPassesDown * kPassRows; }
  __device__ static int first_value(int pass) { return pass / kPassesDown * kPlaceWidth; }

  __device__ void resume(const TileArguments& /*conv*/, const NTile& /*n_tile*/) const {}

  __device__ void run_tile(const TileArguments& conv, const NTile& n_tile, const ThreadAccumulators& acc,
                           Position first) const {
    const EpilogueArguments& store = conv.store;
    const float factor = store.accumulator_scale != nullptr ? *store.accumulator_scale : 1;
    float queue[kPasses][kPassRows * kPlaceWidth];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
      for (int i = 0; i < kPassRows * kPlaceWidth; ++i) {
        const int value = first_value(pass) + i % kPlaceWidth;
        queue[pass][i] = acc.at(first_row(pass) + i / kPlaceWidth, value) * factor +
                         n_tile.bias[ThreadAccumulators::column_of(value)];
      }
    }
#pragma unroll 1
    for (int pass = 0; pass < kPasses; ++pass) {
      const ColumnPlace place = n_tile.place(ThreadAccumulators::column_of(first_value(pass)));
      const OutputPatch patch{(first.row + first_row(pass)) * store.row_phases + place.row_phase,
                              first.column * store.column_phases + place.column_phase, place.channel};
      run_fp32_epilogue<kPlaceWidth>(store, image(), patch, queue[0]);
#pragma unroll
      for (int later = 1; later < kPasses; ++later) assign(queue[later - 1], queue[later]);
    }
  }

  __device__ void finalize(const TileArguments& /*conv*/, const NTile& /*n_tile*/) const {}
};

}  // namespace

void launch_fp32_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  launch_tiles<Fp32Epilogue, EpilogueKind::Fp32>(launch, arguments, stream);
}

}  // namespace impasto::cuda
