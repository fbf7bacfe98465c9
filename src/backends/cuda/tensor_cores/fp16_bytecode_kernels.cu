#include "backends/cuda/tensor_cores/kernel/convolve.cuh"
#include "backends/cuda/tensor_cores/kernel/fp16_tile.cuh"

namespace impasto::cuda {
namespace {

/// The epilogue for gates, GELU, Mish and the like, interpreted on `__half2` values. It has its own kernels,
/// so that the interpreter takes no registers from the simple epilogue.
template <int Fragments, int Columns>
struct Fp16BytecodeEpilogue {
  using ThreadAccumulators = Accumulators<Fragments, Columns, order_for(Columns).run>;
  static constexpr bool kReportsInfinities = true;

  __device__ void resume(const TileArguments& /*conv*/, const NTile& /*n_tile*/) const {}

  __device__ void run_tile(const TileArguments& conv, const NTile& n_tile, const ThreadAccumulators& acc,
                           Position first) const {
    Fp16Tile<ThreadAccumulators> tile(conv, n_tile, acc, first);
    tile.apply(conv.store.epilogue);
    tile.store();
  }

  __device__ void finalize(const TileArguments& /*conv*/, const NTile& /*n_tile*/) const {}
};

}  // namespace

void launch_fp16_bytecode_tiles(const TileLaunch& launch, const TileArguments& arguments,
                                const Stream& stream) {
  launch_tiles<Fp16BytecodeEpilogue, EpilogueKind::Fp16Bytecode>(launch, arguments, stream);
}

}  // namespace impasto::cuda
