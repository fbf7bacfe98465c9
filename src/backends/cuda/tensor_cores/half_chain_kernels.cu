#include "backends/cuda/tensor_cores/kernel/convolve.cuh"
#include "backends/cuda/tensor_cores/kernel/half_tile.cuh"

namespace impasto::cuda {
namespace {

/// Gates, GELU, Mish and the like, on pairs of halves. They have kernels of their own so that the interpreter
/// takes no registers from the simple epilogue.
template <int Fragments, int Columns>
struct HalfChainFinisher {
  using ThreadSums = Sums<Fragments, Columns, order_for(Columns).run>;
  static constexpr bool kReportsInfinities = true;

  __device__ void resume(const TileArguments& /*conv*/, const Slab& /*slab*/) const {}

  __device__ void finish_tile(const TileArguments& conv, const Slab& slab, const ThreadSums& sums,
                              Position first) const {
    HalfTile<ThreadSums> tile(conv, slab, sums, first);
    tile.apply(conv.store.epilogue);
    tile.store();
  }

  __device__ void finish_all(const TileArguments& /*conv*/, const Slab& /*slab*/) const {}
};

}  // namespace

void launch_half_chain_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  launch_tiles<HalfChainFinisher, Finish::HalfChains>(launch, arguments, stream);
}

}  // namespace impasto::cuda
