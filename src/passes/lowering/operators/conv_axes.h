// Derives the geometry of a convolution or a pooling over [batch, channel, ...] from the node's attributes.
#pragma once

#include <vector>

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// These return one `ConvAxis` for each spatial axis of `shape`. `kernel` holds the kernel size along each.
std::vector<ConvAxis> conv_axes_of(const Call& call, const Shape& shape, const Shape& kernel);
std::vector<ConvAxis> transposed_conv_axes_of(const Call& call, const Shape& shape, const Shape& kernel);

}  // namespace impasto::lowering
