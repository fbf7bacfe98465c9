// The stages of the live effects. Each `settings` argument is the result of `pack_settings` on the device, so
// settings change without a new plan.
#pragma once

#include "frames/stages/stage.h"
#include "impasto/effects.h"

namespace impasto::effects {

/// Packs settings into one float32 tensor. Their defaults must already be filled in.
Tensor pack_settings(const EffectSettings& settings);

// These stages run before the model.
Stage resize_stage(Size size, Interpolation interpolation);
/// Blends the model's previous output, which has `channels` channels, into the frame. `noise` has the shape
/// [1, 1, height, width].
Stage feedback_stage(const DeviceTensor& settings, const DeviceTensor& noise, std::int64_t channels);
/// Replaces the frame with its edges, and sets the `Frame::shade` with which they darken the result.
Stage edge_stage(const DeviceTensor& settings);

// These stages run after the model.
/// Saves the model's output for the next frame's `feedback_stage`.
Stage keep_output_stage();
/// Blends the result with the previous result wherever the frame has not changed.
Stage smoothing_stage(const DeviceTensor& settings);

}  // namespace impasto::effects
