#pragma once

#include <string_view>

#include "backends/backend.h"

namespace impasto {

/// Opens the CPU back end. With 0 threads it uses every core that the process may use. It runs the best
/// instruction set that the processor has, or the one that the environment variable `IMPASTO_CPU_ISA` names.
std::shared_ptr<Backend> open_cpu_backend(int threads);

/// Opens the CPU back end with `instruction_set`, which is "avx512", "avx2" or "baseline", or empty for the
/// best. Fails if the processor lacks it.
std::shared_ptr<Backend> open_cpu_backend(int threads, std::string_view instruction_set);

}  // namespace impasto
