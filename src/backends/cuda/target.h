#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Whether the GPU's kernels run this result of a fusion. It makes no call to CUDA.
bool accepts(const Primitive& fused, const Gpu& gpu, Precision precision);

}  // namespace impasto::cuda
