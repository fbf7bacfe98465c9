#pragma once

#include "backends/cuda/hopper/schedule.h"

namespace impasto::cuda::hopper {

/// The cycles of the whole kernel. They rank schedules well, but are no promise of a time.
double estimate_schedule_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule);

}  // namespace impasto::cuda::hopper
