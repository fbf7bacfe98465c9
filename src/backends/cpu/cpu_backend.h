#pragma once

#include "backends/backend.h"

namespace impasto {

/// With 0 threads it takes every core that the process may use.
std::shared_ptr<Backend> open_cpu_backend(int threads);

}  // namespace impasto
