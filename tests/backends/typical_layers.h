#pragma once

#include "backends/convolution_case.h"

namespace impasto {

struct Layer {
  const char* name;
  ConvolutionRecipe recipe;
};

/// Returns the kinds of layer that real networks have, at sizes large enough to select their kernels.
std::vector<Layer> typical_layers();

}  // namespace impasto
