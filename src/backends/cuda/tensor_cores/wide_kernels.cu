#include "backends/cuda/tensor_cores/kernel/convolve.cuh"

namespace impasto::cuda {

void launch_wide_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  (launch.columns == 48 ? launch_tiles<48> : launch_tiles<64>)(launch, arguments, stream);
}

}  // namespace impasto::cuda
