#pragma once

#include "frames/anatomy.h"
#include "frames/graph_writer.h"

namespace impasto {

/// The model's result as a picture: colours in the model's transfer, a grey mask, or a colour for each class.
/// `range` is the result's, if a mask is to be stretched.
Layers result_picture(GraphWriter& writer, const Planes& result, const Anatomy& anatomy,
                      const FrameOptions& options, const std::optional<std::array<std::string, 2>>& range);

}  // namespace impasto
