#pragma once

#include "graph/convolution.h"

namespace impasto::cuda {

/// The same convolution in a form that wastes less of a tile.
Convolution restated_for_tiles(Convolution conv);

}  // namespace impasto::cuda
