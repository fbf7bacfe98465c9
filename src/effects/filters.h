// The image filters that the effects are built from. Images are in 0..255, and each setting is a graph value
// of one element.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto::effects {

/// The difference between black and white in the units of `find_edges`. Dividing by 256 keeps integer pixel
/// values exact, and keeps their squares within the range of fp16.
constexpr double kEdgeUnit = kWhite / 256;

/// Detects edges with the Roberts cross. Returns one channel, which is `edge_value` where the squared
/// gradient, summed over RGB, reaches `squared_threshold`, and white elsewhere.
ImageValue find_edges(ImageBuilder& builder, const ImageValue& colour, const GraphValue& squared_threshold,
                      const GraphValue& edge_value);

/// Returns `output * rate + noise`, computed with black at -1 and white at 1.
ImageValue apply_feedback(ImageBuilder& builder, const ImageValue& output, const GraphValue& rate,
                          const ImageValue& noise);

/// Returns a one-channel mask that is 1 where two frames match, and falls to 0 where they differ by more than
/// noise.
ImageValue static_mask(ImageBuilder& builder, const ImageValue& now, const ImageValue& before);

/// Interpolates linearly from `from` at a weight of 0 to `to` at 1. The weight may be an image.
ImageValue crossfade(ImageBuilder& builder, const ImageValue& from, const ImageValue& to,
                     const GraphValue& weight);

}  // namespace impasto::effects
