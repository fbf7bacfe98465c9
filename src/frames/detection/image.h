// Small pictures and feature maps on the host, as trial runs take and give them.
#pragma once

#include <span>
#include <vector>

#include "frames/image/image_builder.h"

namespace impasto::detection {

/// The values are float32 [channel, row, column]. Copies have values of their own.
struct Image {
  std::int64_t pixels() const { return size.width * size.height; }
  std::span<float> plane(std::int64_t channel) {
    return std::span(values).subspan(channel * pixels(), pixels());
  }
  std::span<const float> plane(std::int64_t channel) const {
    return std::span(values).subspan(channel * pixels(), pixels());
  }

  Image mapped(const Affine& map) const;
  Image mapped(double gain, double offset = 0) const { return mapped({{gain}, {offset}}); }
  Image some_channels(std::int64_t first, std::int64_t count) const;
  Image cropped(Size corner, Size kept) const;
  /// Gives the middle that is left once an eighth is cut off each edge, where padding shows most.
  Image interior() const;

  std::int64_t channels = 0;
  Size size;
  std::vector<float> values;
};

struct Moments {
  explicit Moments(std::span<const float> values);

  double mean = 0;
  double variance = 0;
};

double covariance(std::span<const float> a, std::span<const float> b);
/// Gives the correlation of two images of one size about their channels' means, or 0 if one is flat. An image
/// of one channel stands for each of the other's.
double correlation(const Image& a, const Image& b);
/// Gives the root mean square of their difference, likewise.
double distance(const Image& a, const Image& b);

/// The mean and the standard deviation of `test_picture`, which are those of photos.
constexpr double kPhotoMean = 0.45;
constexpr double kPhotoDeviation = 0.24;

/// Draws overlapping discs of all sizes in 0..1: the dead leaves model, which has the statistics of photos.
/// Each seed gives another picture, and the same one on every machine.
Image test_picture(Size size, std::int64_t colours, std::uint64_t seed = 0);

}  // namespace impasto::detection
