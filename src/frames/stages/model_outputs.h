#pragma once

#include "frames/image/image_builder.h"
#include "frames/signature/signature.h"

namespace impasto {

/// The ends of a range, as graph values of one element each.
struct MinMax {
  GraphValue min;
  GraphValue max;
};

/// Converts the model's output to an image: colours in the model's transfer function, a grey mask, a palette
/// colour per class, or a and b in CIELAB units. A depth map is normalised to `depth_range`.
ColourAlpha decode_output(ImageBuilder& builder, const ImageValue& result, const ModelSignature& signature,
                          const FrameOptions& options, const std::optional<MinMax>& depth_range);

/// Returns the display range of a depth map as an exponential moving average of each frame's min and max, so
/// that static objects keep their brightness. It restarts from this frame's range if `mean` lies outside
/// `last`, as after a scene cut or with the initial zeros.
MinMax smoothed_range(ImageBuilder& builder, const MinMax& last, const MinMax& frame, const GraphValue& mean);

}  // namespace impasto
