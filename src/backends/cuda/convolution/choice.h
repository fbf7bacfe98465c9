// Kernel selection for convolutions, by what each kernel supports and by cost models. There is no autotuning.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Implements `Target::accepts` for convolutions.
bool accepts_convolution(const Convolution& conv, const Gpu& gpu, Precision precision);

std::unique_ptr<CudaKernel> make_convolution(Convolution conv, const Gpu& gpu, const CompileContext& context);

}  // namespace impasto::cuda
