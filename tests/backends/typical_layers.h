#pragma once

#include "backends/convolution_case.h"

namespace impasto {

struct Layer {
  const char* name;
  ConvolutionRecipe recipe;
};

/// The kinds of layer that real networks have, large enough to reach the kernels that serve them.
std::vector<Layer> typical_layers();

}  // namespace impasto
