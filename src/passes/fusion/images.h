// What several fusions ask of images and of resampling.
#pragma once

#include <optional>

#include "graph/operations/layout.h"

namespace impasto {

/// Whether a convolution can read this image as it lies in memory.
inline bool suits_a_source(const View& image) {
  return image.shape[Channel] <= kMostScatteredChannels || image.strides[Channel] == 1;
}

/// Whether `view` is the same at every pixel.
inline bool is_uniform(const View& view) { return !varies_along(view, Row) && !varies_along(view, Column); }

/// How often each pixel is repeated along both axes, if that is all that the step does.
inline std::optional<int> repetition_of(const Resample& resample) {
  const std::int64_t factor = resample.output.shape[Row] / resample.input.shape[Row];
  const auto repeats = [&](const Resample::Axis& table, ImageAxis axis) {
    if (table.taps != 1 || std::ssize(table.positions) != resample.input.shape[axis] * factor) return false;
    for (std::int64_t position = 0; position < std::ssize(table.positions); ++position) {
      if (table.positions[position] != position / factor || table.weights[position] != 1) return false;
    }
    return true;
  };
  if (!repeats(resample.rows, Row) || !repeats(resample.columns, Column)) return std::nullopt;
  return static_cast<int>(factor);
}

}  // namespace impasto
