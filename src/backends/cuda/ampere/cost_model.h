#pragma once

#include "backends/cuda/ampere/bands.h"

namespace impasto::cuda::ampere {

double estimate_schedule_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule,
                                const TileWork& work, const Gpu& gpu);

}  // namespace impasto::cuda::ampere
