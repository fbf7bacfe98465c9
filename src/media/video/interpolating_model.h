// Recognises models that interpolate between two frames, and gives them all one interface.
#pragma once

#include <optional>

#include "impasto/model.h"

namespace impasto::video {

/// The input that takes the position between the two frames, from 0 to 1, as one number.
constexpr const char* kTimestepInput = "impasto.timestep";

/// Returns a model that takes two frames as two inputs, and `kTimestepInput`. It is built from one that has
/// two such inputs and a timestep of any shape, or that takes them packed into 7 or 11 channels. Returns
/// nothing for any other model.
std::optional<Model> as_interpolator(const Model& model);

}  // namespace impasto::video
