#pragma once

#include "impasto/tensor.h"

namespace impasto {

/// Returns 8-bit RGB pixels as they are after being saved as a JPEG, in 4:2:0 or else in 4:4:4.
Tensor jpeg_round_trip(const Tensor& rgb, int quality, bool subsamples);

}  // namespace impasto
