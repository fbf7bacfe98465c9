// Small images and feature maps in host memory, which are the inputs and outputs of trial runs.
#pragma once

#include <span>
#include <vector>

#include "frames/image/image_builder.h"

namespace impasto::detection {

/// A float32 image in CHW order. Unlike a `Tensor`, a copy has its own elements.
struct HostImage {
  std::int64_t pixels() const { return size.width * size.height; }
  std::span<float> plane(std::int64_t channel) {
    return std::span(values).subspan(channel * pixels(), pixels());
  }
  std::span<const float> plane(std::int64_t channel) const {
    return std::span(values).subspan(channel * pixels(), pixels());
  }

  HostImage mapped(const Affine& map) const;
  HostImage mapped(double gain, double offset = 0) const { return mapped({{gain}, {offset}}); }
  HostImage slice_channels(std::int64_t first, std::int64_t count) const;
  HostImage cropped(Size corner, Size kept) const;
  /// Returns the image without an eighth at each edge, where padding artefacts are strongest.
  HostImage interior() const;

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
/// Returns the Pearson correlation of two images of the same size, with each channel centred on its own mean,
/// or 0 if either image is constant. A single channel is broadcast.
double correlation(const HostImage& a, const HostImage& b);
/// Returns the root mean square (RMS) difference of two images of the same size. A single channel is
/// broadcast.
double distance(const HostImage& a, const HostImage& b);

/// The mean and the standard deviation of `test_picture`, which are typical of photos.
constexpr double kPhotoMean = 0.45;
constexpr double kPhotoDeviation = 0.24;

/// Draws a test image in 0..1 with the dead leaves model: overlapping discs of all sizes, which have the
/// statistics of natural images. Each seed yields a different image, which is the same on every machine.
HostImage test_picture(Size size, std::int64_t colours, std::uint64_t seed = 0);

}  // namespace impasto::detection
