// The numbers in which a model takes and gives its pictures.
#pragma once

#include "frames/anatomy.h"
#include "frames/graph_writer.h"

namespace impasto {

ValueRange natural_range(DataType type);
Affine levels_to(ValueRange range);

/// The range in which the model is fed.
ValueRange input_range(const Port& input, const FrameOptions& options);
/// From levels to what the model is fed.
Affine encoding(const Port& input, const FrameOptions& options, std::int64_t colours);

/// From levels to the colours, the luma or the mask that the model gives, and to its alpha.
Affine result_encoding(const Anatomy& anatomy, const FrameOptions& options);
Affine result_alpha_encoding(const Anatomy& anatomy, const FrameOptions& options);
/// What the model gives for black and for white, as the mean over its colours.
ValueRange result_range(const Anatomy& anatomy, const FrameOptions& options);

/// Whether a result outside 0..1, as a depth is, gets stretched from its lowest value to its highest.
bool may_stretch(const Anatomy& anatomy, const FrameOptions& options);
/// A mask may overshoot by this before it is.
constexpr double kMaskSlack = 0.25;

}  // namespace impasto
