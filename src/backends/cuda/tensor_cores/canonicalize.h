#pragma once

#include "graph/convolution.h"

namespace impasto::cuda {

/// Returns an equivalent convolution that wastes less of the general kernel's tiles.
Convolution canonicalize_for_tiles(Convolution conv);

}  // namespace impasto::cuda
