#include "backends/cuda/tensor_cores/kernel/convolve.cuh"

namespace impasto::cuda {

void launch_narrow_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  (launch.columns == 16 ? launch_tiles<16> : launch_tiles<32>)(launch, arguments, stream);
}

}  // namespace impasto::cuda
