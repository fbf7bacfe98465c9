#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

void launch_builtin(const BuiltinLaunch& launch, cudaStream_t stream);

}  // namespace impasto::cuda
