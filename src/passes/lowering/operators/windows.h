// How the kernel of a convolution or a pool slides over [batch, channel, ...], from the node's attributes.
#pragma once

#include <vector>

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// Along one axis. The defaults are those of an axis of extent 1 that nothing slides over.
struct Slide {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;  ///< Padding of the input or, in a transposed convolution, cropping of the output.
  int after = 0;
  std::int64_t input = 1;
  std::int64_t output = 1;

  /// From the first tap to the last.
  std::int64_t reach() const { return std::int64_t{taps - 1} * dilation + 1; }
};

/// One for each axis of `shape` after the channel. `kernel` has the number of taps along them.
std::vector<Slide> slides_of(const Call& call, const Shape& shape, const Shape& kernel);
std::vector<Slide> transposed_slides_of(const Call& call, const Shape& shape, const Shape& kernel);

}  // namespace impasto::lowering
