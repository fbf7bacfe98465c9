#pragma once

#include "frames/image/image_builder.h"
#include "frames/signature/signature.h"

namespace impasto {

/// Two values of one element each.
struct Extremes {
  GraphValue lowest;
  GraphValue highest;
};

/// Gives the model's result as a picture: colours in the model's transfer, a grey mask, a colour for each
/// class, or a and b in their own units. A depth is stretched over `scale`.
ColourAlpha result_picture(ImageBuilder& builder, const ImageValue& result, const ModelSignature& signature,
                           const FrameOptions& options, const std::optional<Extremes>& scale);

/// Moves the scale of the frames so far a little towards the extremes of this one, so that still things keep
/// their grey. After a cut, whose `mean` lies outside of it, the scale starts again; so does one of zeros.
Extremes steadied(ImageBuilder& builder, const Extremes& last, const Extremes& frame, const GraphValue& mean);

}  // namespace impasto
