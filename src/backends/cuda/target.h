#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Returns whether a kernel on this GPU supports the fused primitive. It makes no CUDA call.
bool accepts(const Primitive& fused, const Gpu& gpu, Precision precision);

}  // namespace impasto::cuda
