// Changes of colour, on levels.
#pragma once

#include "frames/graph_writer.h"
#include "impasto/frames.h"

namespace impasto {

/// Between sRGB and linear light, by the exact curve, which goes on past black and white.
Planes with_transfer(GraphWriter& writer, const Planes& colour, bool is_linear, bool wants_linear);

/// Trilinear. See `read_lut`.
Planes look_up(GraphWriter& writer, const Planes& colour, const Tensor& lut);

inline bool grades(const FrameOptions& options) {
  return options.saturation != 1 || options.hue != 0 || options.contrast != 1 || options.lut;
}
/// Applies the options' saturation, hue, contrast and LUT.
Planes graded(GraphWriter& writer, Planes colour, const FrameOptions& options);

}  // namespace impasto
