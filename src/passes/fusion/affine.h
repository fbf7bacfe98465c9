#pragma once

#include <optional>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// One number for each channel: either known at plan time, or a float32 [batch, channel] view that is
/// computed in each run.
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

/// Matches a `ChannelAffine` in a step over [batch, row, column, channel]. `image` is the index of the input
/// that holds the image.
std::optional<ChannelAffine> as_channel_affine(const Elementwise& map, int image, const Program& program);

}  // namespace impasto
