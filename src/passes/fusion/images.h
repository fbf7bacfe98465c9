// Helpers for images and resampling that several fusion passes share.
#pragma once

#include <optional>

#include "graph/operations/layout.h"

namespace impasto {

/// Maps the axes of a step's output to those of an image that is a transposed view of the same tensor.
class ImageAxes {
 public:
  static std::optional<ImageAxes> between(const View& output, const View& image) {
    if (image.offset != output.offset || image.count() != output.count()) return std::nullopt;
    ImageAxes result;
    for (int axis = 0; axis < image.rank(); ++axis) {
      for (int other = 0; other < output.rank() && image.shape[axis] > 1; ++other) {
        if (output.shape[other] == image.shape[axis] && output.strides[other] == image.strides[axis])
          result.axes_[axis] = other;
      }
      if (image.shape[axis] > 1 && result.axes_[axis] < 0) return std::nullopt;
    }
    return result;
  }

  int operator[](ImageAxis axis) const { return axes_[axis]; }

  Shape translate(const Shape& values, std::int64_t absent) const {
    Shape result;
    for (const int axis : axes_) result.push_back(axis < 0 ? absent : values[axis]);
    return result;
  }

  View translate(const View& view) const {
    return {view.storage, view.type, view.offset, translate(view.shape, 1), translate(view.strides, 1)};
  }

 private:
  /// The output axis for each image axis, or -1 if its extent is 1.
  std::array<int, 4> axes_{-1, -1, -1, -1};
};

/// Returns the concatenation with all views indexed as `image`, its output, if it is along the channels.
inline std::optional<Concat> as_image_concat(const Concat& concat, const View& image) {
  const std::optional<ImageAxes> axes = ImageAxes::between(concat.output, image);
  if (!axes || (*axes)[Channel] != concat.axis) return std::nullopt;
  Concat joined{.axis = Channel, .output = image};
  for (const View& part : concat.inputs) joined.inputs.push_back(axes->translate(part));
  return joined;
}

/// Whether a convolution can read this image in its present layout.
inline bool suits_conv_source(const View& image) {
  return image.shape[Channel] <= kMaxStridedChannels || image.strides[Channel] == 1;
}

/// Whether `view` is the same at every pixel.
inline bool is_uniform(const View& view) { return !varies_along(view, Row) && !varies_along(view, Column); }

/// Returns the factor, if the step is a nearest-neighbour upsampling by the same integer along both axes.
inline std::optional<int> nearest_upsample_factor(const Resample& resample) {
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
