// How the kernel of a convolution or a pool slides over [batch, channel, ...], from the node's attributes.
#pragma once

#include <vector>

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// One for each axis of `shape` after the channel. `kernel` has the number of taps along them.
std::vector<ConvAxis> slides_of(const Call& call, const Shape& shape, const Shape& kernel);
std::vector<ConvAxis> transposed_slides_of(const Call& call, const Shape& shape, const Shape& kernel);

}  // namespace impasto::lowering
