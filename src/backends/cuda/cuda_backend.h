// The entry points of the CUDA back end, which exist only if IMPASTO_HAS_CUDA is defined.
#pragma once

#include "backends/backend.h"

namespace impasto {

/// Returns whether an NVIDIA driver is installed that has a GPU, or is too old or broken to tell.
bool cuda_driver_may_have_gpu();

/// Returns the number of GPUs. Throws with the cause and its remedy if there is no driver or no GPU.
int count_cuda_gpus();

/// Opens a GPU, for which up to `threads` host threads may pack weights. Throws with the cause and its remedy
/// if there is no such GPU, or if this build has no code for it.
std::shared_ptr<Backend> open_cuda_backend(int index, int threads);

}  // namespace impasto
