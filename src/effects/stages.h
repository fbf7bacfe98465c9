// The stages of the live effects. `settings` holds `pack_settings` on the device, so they change with no new
// plan.
#pragma once

#include "frames/stages/stage.h"
#include "impasto/effects.h"

namespace impasto::effects {

/// Takes settings whose defaults are filled in.
Tensor pack_settings(const EffectSettings& settings);

// These run before the model.
Stage resize_stage(Size size, Interpolation interpolation);
/// Mixes the model's last output, of so many channels, into the frame. `noise` is [1, 1, height, width].
Stage feedback_stage(const DeviceTensor& settings, const DeviceTensor& noise, std::int64_t channels);
/// Replaces the frame by its edges, and sets the shade with which they darken the result.
Stage edge_stage(const DeviceTensor& settings);

// These run after the model.
/// Keeps the model's output for the next frame's `feedback_stage`.
Stage keep_output_stage();
/// Blends the result with the last one wherever the frame has not changed.
Stage smoothing_stage(const DeviceTensor& settings);

}  // namespace impasto::effects
