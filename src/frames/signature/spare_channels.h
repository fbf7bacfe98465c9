// Spare channels are the channels of a model's input after the frame's own: noise levels, masks and guide
// images.
#pragma once

#include <vector>

#include "frames/signature/signature.h"

namespace impasto {

/// A run of spare channels, and the number or image that fills it.
struct SpareChannels {
  std::int64_t first = 0;  ///< The first channel of the run, counted from 1.
  std::int64_t count = 1;
  double number = 0;
  /// An image that is used instead of `number`: as a mask for one channel, or as RGB for three.
  std::optional<Tensor> picture;
};

/// Returns the values that the options give to all spare channels, in order. The result is empty if there are
/// none, or if the only one is optional and unset. Throws if any other is unset.
std::vector<SpareChannels> spare_channels(const ModelSignature& signature, const FrameOptions& options);

}  // namespace impasto
