// Picture options in a model's metadata: ONNX's own keys "Image.*", and ours, "impasto.*". See docs/onnx.md.
#pragma once

#include "impasto/frames.h"

namespace impasto {

/// Fills in the options that are not set.
FrameOptions with_metadata(FrameOptions options, const ModelInfo& model);

/// The model with these options in its metadata. Refuses those that do not suit it.
Model with_options(const Model& model, const FrameOptions& options);

}  // namespace impasto
