// The general implicit GEMM convolution on the tensor cores, for layers that the Hopper and Ampere GEMMs do
// not take.
#pragma once

#include "backends/cuda/tensor_cores/tiling.h"

namespace impasto::cuda {

/// Returns whether the general kernel supports a convolution, whose float32 views may still become float16.
bool fits_tensor_convolution(const Convolution& conv);

/// Returns the estimated cost of the tiling that `make_tensor_convolution` chooses. It is 0 for a tiny map,
/// and infinite if no tiling fits.
double estimate_tensor_cycles(const Convolution& conv, const Gpu& gpu);

std::unique_ptr<CudaKernel> make_tensor_convolution(const Convolution& conv, const Gpu& gpu,
                                                    const CompileContext& context);

/// Makes the kernel with any one of the `possible_tilings`, in place of the cheapest.
std::unique_ptr<CudaKernel> make_tiled_convolution(const Convolution& canonical, const WeightMatrix& matrix,
                                                   const Tiling& tiling, const Gpu& gpu,
                                                   const CompileContext& context);

}  // namespace impasto::cuda
