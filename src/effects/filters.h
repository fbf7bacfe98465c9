// The effects' parts of a graph. Pictures are in levels, and each setting is the name of a single number.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto::effects {

/// The step from black to white as the edge pass counts it. Whole levels stay exact, and squares fit a half.
constexpr double kEdgeUnit = kWhite / 256;

/// One channel: white, but `ink` where the squared Roberts cross over RGB reaches the limit.
ImageValue find_edges(ImageBuilder& builder, const ImageValue& colour, const GraphValue& limit,
                      const GraphValue& ink);

/// `output * rate + noise`, with black at -1 and white at 1.
ImageValue fed_back(ImageBuilder& builder, const ImageValue& output, const GraphValue& rate,
                    const ImageValue& noise);

/// One channel: 1 where two frames are alike, falling to 0 where they differ by more than noise.
ImageValue stillness(ImageBuilder& builder, const ImageValue& now, const ImageValue& before);

/// `from` at a share of 0, and `to` at 1. The share may be a picture.
ImageValue crossfade(ImageBuilder& builder, const ImageValue& from, const ImageValue& to,
                     const GraphValue& share);

}  // namespace impasto::effects
