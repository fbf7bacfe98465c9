// Chooses among the convolution kernels, by what they can run and by estimates. Nothing is timed.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// See `Target::accepts`.
bool accepts_convolution(const Convolution& conv, const Gpu& gpu, Precision precision);

std::unique_ptr<CudaKernel> make_convolution(Convolution conv, const Gpu& gpu, const CompileContext& context);

}  // namespace impasto::cuda
