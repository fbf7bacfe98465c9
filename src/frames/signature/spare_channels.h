// The channels of a model's input after the picture's own: noise levels, masks and guides.
#pragma once

#include <vector>

#include "frames/signature/signature.h"

namespace impasto {

struct SpareChannels {
  std::int64_t first = 0;  ///< The first of these channels, counted from 1.
  std::int64_t count = 1;
  double number = 0;
  /// If set, it stands in place of the number: as a mask for one channel, and as colours for three.
  std::optional<Tensor> picture;
};

/// Gives what the options put into all of them, in order. It is empty if there are none, or if the only one
/// is optional and unset. Refuses to guess at any other.
std::vector<SpareChannels> spare_channels(const ModelSignature& signature, const FrameOptions& options);

}  // namespace impasto
