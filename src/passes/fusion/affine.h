#pragma once

#include <optional>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// One number for each channel: known now, or a float32 [batch, channel] view that is computed in each frame.
struct ChannelFactor {
  std::vector<float> known;
  std::optional<View> computed;

  bool is_always(float value) const;
};

/// An element-wise step of the form `v = image * scale + shift`, times `negative_slope` where `v < 0`.
struct ChannelAffine {
  View image;
  ChannelFactor scale;
  ChannelFactor shift;
  float negative_slope = 1;
};

/// Recognises that form in a step over [batch, row, column, channel] whose image is input `image`.
std::optional<ChannelAffine> as_channel_affine(const Elementwise& map, int image, const Program& program);

}  // namespace impasto
