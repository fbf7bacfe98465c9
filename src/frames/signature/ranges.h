// The numbers in which a model takes and gives its pictures.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frames/image/image_builder.h"
#include "impasto/frames.h"

namespace impasto {

double mean_of(std::span<const double> values);

/// A colour is held as `(its value in range - mean) / deviation`.
struct Convention {
  ValueRange range;
  std::vector<double> mean;       ///< None, one for all colours, or one for each.
  std::vector<double> deviation;  ///< Likewise.

  static Convention unit() { return {{0, 1}}; }
  static Convention symmetric() { return {{-1, 1}}; }
  static Convention bytes() { return {{0, kWhite}}; }
  /// Bytes less the mean level of photos, as models from Caffe and Torch take them.
  static Convention centred_bytes() { return {{0, kWhite}, {115}}; }
  static Convention imagenet(std::int64_t colours, bool is_bgr);
  /// Gives 0..1 for reals, and the range of a pixel for integers.
  static Convention natural(DataType type);

  /// Gives the map from levels to these numbers. Refuses a mean or a deviation that does not suit `colours`.
  Affine encoding(std::int64_t colours) const;
  /// Gives the same convention for a picture of this many colours, with one mean and deviation if that is 1.
  Convention for_colours(std::int64_t colours) const;
  /// Gives the numbers for black and for white, as the means over the colours.
  ValueRange extremes() const;
  /// For people, such as "-1..1".
  std::string name() const;

  bool operator==(const Convention&) const = default;
};

/// Gives the convention that the options state for an input of this type, if they state any part of one.
std::optional<Convention> stated_convention(const FrameOptions& options, DataType type);

/// A mask may overshoot 0..1 by this before it is taken for a depth.
constexpr double kMaskSlack = 0.25;

}  // namespace impasto
