#pragma once

#include <functional>

#include "backends/cuda/tensor_cores/tiling.h"

namespace impasto::cuda {

/// For a convolution whose float32 views may still become float16.
bool fits_tensor_convolution(const Convolution& conv);

/// Picks one of the possible tilings, of which there is at least one.
using TilingChoice = std::function<Tiling(const std::vector<Tiling>&)>;
Tiling cheapest_tiling(const std::vector<Tiling>& tilings);

std::unique_ptr<Kernel> make_tensor_convolution(const Convolution& conv, const Gpu& gpu,
                                                const CompileContext& context,
                                                const TilingChoice& choose = cheapest_tiling);

}  // namespace impasto::cuda
