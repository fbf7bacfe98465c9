// Stores `FrameOptions` in a model's metadata, under ONNX's standard keys "Image.*" and Impasto's keys
// "impasto.*". See docs/frames.md.
#pragma once

#include "impasto/frames.h"

namespace impasto {

/// Returns the model with these options in its metadata. Throws if they are invalid for the model.
Model with_options(const Model& model, const FrameOptions& options);

}  // namespace impasto
