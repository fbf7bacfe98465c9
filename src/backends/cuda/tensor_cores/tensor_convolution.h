#pragma once

#include "backends/cuda/tensor_cores/tiling.h"

namespace impasto::cuda {

/// For a convolution whose float32 views may still become float16.
bool fits_tensor_convolution(const Convolution& conv);

/// The estimate for the tiling that `make_tensor_convolution` takes: 0 for a tiny map, and infinite if there
/// is none.
double estimate_tensor_cycles(const Convolution& conv, const Gpu& gpu);

std::unique_ptr<CudaKernel> make_tensor_convolution(const Convolution& conv, const Gpu& gpu,
                                                    const CompileContext& context);

/// With any one of `possible_tilings`, in the place of the cheapest.
std::unique_ptr<CudaKernel> make_tiled_convolution(const Convolution& restated, const WeightMatrix& matrix,
                                                   const Tiling& tiling, const Gpu& gpu,
                                                   const CompileContext& context);

}  // namespace impasto::cuda
