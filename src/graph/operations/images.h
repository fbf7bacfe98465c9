// Operations on float32 images, indexed as [batch, row, column, channel].
#pragma once

#include "graph/program_builder.h"

namespace impasto {

/// Turns a model's [batch, channel, row, column] or [batch, channel, column] into an image, without a copy.
Value to_image(const Value& x);
/// The reverse, for a model's tensor of this rank.
Value from_image(const Value& image, int rank);

/// `layout` is [groups, outputs per group, rows, columns, inputs], of any real type, and is read in place.
ConvWeights filter_of(const Value& layout);

/// Each completes a primitive with its views, for a result of `rows` by `columns`, and emits it.
/// A convolution's bias may be left empty.
Value convolve(const Value& image, Convolution conv, std::int64_t rows, std::int64_t columns);
Value pool(const Value& image, Pool pool, std::int64_t rows, std::int64_t columns);
Value resample(const Value& image, Resample::Axis rows, Resample::Axis columns);

/// See `GridSample`. `rule` serves both axes, whatever its extent.
Value warp(const Value& image, const Value& grid, SampleAxis rule);

/// Of shape [batch, channel].
struct ScaleAndShift {
  Value scale;
  Value shift;
};

/// See `NormScaleShift`.
ScaleAndShift norm_factors(const Value& image, const Value& gamma, const Value& beta, float epsilon);

}  // namespace impasto
