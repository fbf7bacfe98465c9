// Tells a cut from motion, by how much of the change between two thumbnails block matching cannot explain.
#pragma once

#include <optional>

#include "impasto/textures.h"

namespace impasto::video {

constexpr Size kThumbnailSize{64, 40};

/// Returns the mean absolute difference of two 8-bit RGB thumbnails after motion compensation, from 0 to 1.
double unexplained_change(const Tensor& earlier, const Tensor& later);

/// Returns whether a pair of frames with this change is a cut. `around` is the smaller change of the pairs
/// before and after it, if there are any. Fades and wild motion change all pairs alike, and a cut only one.
bool is_scene_cut(double change, std::optional<double> around);

}  // namespace impasto::video
