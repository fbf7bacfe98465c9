// Built only where IMPASTO_HAS_CUDA is defined.
#pragma once

#include "backends/backend.h"

namespace impasto {

/// Fails with the reason if there is no driver, no such GPU, or no code for it in this build.
std::shared_ptr<Backend> open_cuda_backend(int index);

}  // namespace impasto
