// Operations on float32 images, indexed as [batch, row, column, channel].
#pragma once

#include "graph/program_builder.h"

namespace impasto {

/// Views a model's NCHW or NCW tensor as an image, without a copy.
Value to_image(const Value& x);
/// Inverts `to_image`, for a model's tensor of this rank.
Value from_image(const Value& image, int rank);

/// Wraps constant weights of any floating-point type, without a copy. `layout` is [groups, outputs per group,
/// rows, columns, inputs].
ConvWeights constant_weights(const Value& layout);

/// These fill in the views of a primitive, for a result of `rows` by `columns`, and emit it. A convolution's
/// bias may be left empty.
Value convolve(const Value& image, Convolution conv, std::int64_t rows, std::int64_t columns);
Value pool(const Value& image, Pool pool, std::int64_t rows, std::int64_t columns);
Value resample(const Value& image, Resample::Axis rows, Resample::Axis columns);

/// Emits a `GridSample`. `rule` applies to both axes, and its `extent` is ignored.
Value grid_sample(const Value& image, const Value& grid, SampleAxis rule);

/// A per-channel affine transform. Both values are [batch, channel].
struct ScaleAndShift {
  Value scale;
  Value shift;
};

/// Emits an `InstanceNormStats`, and returns the scale and the shift that `NormScaleShift` defines.
ScaleAndShift instance_norm_stats(const Value& image, const Value& gamma, const Value& beta, float epsilon,
                                  int group_size = 1);

}  // namespace impasto
