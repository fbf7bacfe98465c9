#pragma once

#include "backends/cuda/hopper/schedule.h"

namespace impasto::cuda::hopper {

/// Estimates the cycles of the whole kernel. The estimate ranks schedules well, but is not an accurate time.
double estimate_schedule_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule);

}  // namespace impasto::cuda::hopper
