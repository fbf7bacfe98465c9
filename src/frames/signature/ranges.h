// The value range, mean and standard deviation with which a model's images are normalised.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frames/image/image_builder.h"
#include "impasto/frames.h"

namespace impasto {

double mean_of(std::span<const double> values);

/// The normalisation of a model's input or output. A colour is scaled to `range`, and then stored as
/// `(value - mean) / deviation`.
struct Normalization {
  ValueRange range;
  std::vector<double> mean;       ///< The mean: empty, one value for all colours, or one per colour.
  std::vector<double> deviation;  ///< The standard deviation, in the same form as `mean`.

  static Normalization unit() { return {{0, 1}}; }
  static Normalization symmetric() { return {{-1, 1}}; }
  static Normalization bytes() { return {{0, kWhite}}; }
  /// Returns 0..255 minus the mean value of photos, which models from Caffe and Torch expect.
  static Normalization centred_bytes() { return {{0, kWhite}, {115}}; }
  static Normalization imagenet(std::int64_t colours, bool is_bgr);
  /// Returns the default for an element type: 0..1 for floats and bool, 0..65535 for uint16, and 0..255 for
  /// other integers.
  static Normalization for_type(DataType type);

  /// Returns the affine map from 0..255 to normalised values. Throws if the range is empty, a deviation is 0,
  /// or the length of `mean` or `deviation` does not match `colours`.
  Affine encoding(std::int64_t colours) const;
  /// Returns this normalisation for an image with `colours` channels. For one channel, the means and the
  /// deviations are averaged.
  Normalization for_colours(std::int64_t colours) const;
  /// Returns the normalised values of black and white, averaged over the colours.
  ValueRange extremes() const;
  /// Returns a human-readable name, such as "-1..1".
  std::string name() const;

  bool operator==(const Normalization&) const = default;
};

/// Returns the normalisation that the options specify for an input of this type, or nothing if they set none
/// of its range, mean and deviation.
std::optional<Normalization> explicit_normalization(const FrameOptions& options, DataType type);

/// The amount by which a mask may overshoot 0..1 before it is treated as a depth map.
constexpr double kMaskSlack = 0.25;

}  // namespace impasto
