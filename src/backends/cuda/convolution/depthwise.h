#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

bool fits_depthwise(const Convolution& conv);
std::unique_ptr<CudaKernel> make_depthwise(const Convolution& conv, const Gpu& gpu,
                                           const CompileContext& context);

}  // namespace impasto::cuda
