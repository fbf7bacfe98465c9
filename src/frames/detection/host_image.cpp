#include "frames/detection/host_image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/rng.h"

namespace impasto::detection {
namespace {

/// Draws one disc. Later discs are smaller and fainter, so that the spectrum falls off like that of a photo.
void draw_leaf(HostImage& picture, int index, Rng rng) {
  const auto side = static_cast<double>(picture.size.width);
  const double radius = side / 2 / std::sqrt(1 + index);
  const double opacity = 1 / (1 + index / 12.0);
  const std::array centre{rng.uniform(0, side), rng.uniform(0, side)};
  const std::array shading{rng.uniform(-0.1, 0.1) / radius, rng.uniform(-0.1, 0.1) / radius};
  const double blur = rng.uniform(1, 4);
  const double grey = rng.uniform(0, 1);
  std::array<double, 3> colour{};
  for (double& channel : colour) channel = grey + rng.uniform(-0.14, 0.14);

  const auto clamped = [&](double position) { return static_cast<int>(std::clamp(position, 0.0, side)); };
  const double reach = radius + blur;
  for (int row = clamped(centre[1] - reach); row < clamped(centre[1] + reach); ++row) {
    for (int column = clamped(centre[0] - reach); column < clamped(centre[0] + reach); ++column) {
      const double x = column - centre[0];
      const double y = row - centre[1];
      const double cover = opacity * std::clamp((radius - std::sqrt(x * x + y * y)) / blur + 0.5, 0.0, 1.0);
      for (std::int64_t c = 0; c < picture.channels; ++c) {
        float& value = picture.plane(c)[row * picture.size.width + column];
        value += static_cast<float>(cover * (colour[c] + x * shading[0] + y * shading[1] - value));
      }
    }
  }
}

HostImage dead_leaves(std::int64_t side, std::int64_t colours, Rng rng) {
  constexpr int kLeaves = 60;
  constexpr double kGrain = 0.01;
  HostImage picture{colours, {side, side}, std::vector<float>(colours * side * side, kPhotoMean)};
  for (int index = 0; index < kLeaves; ++index) draw_leaf(picture, index, rng.split(index));
  const double gain = kPhotoDeviation / std::sqrt(Moments(picture.values).variance);
  for (std::int64_t c = 0; c < colours; ++c) {
    const double mean = Moments(picture.plane(c)).mean;
    Rng grain = rng;
    for (float& value : picture.plane(c)) {
      const double adjusted = (value - mean) * gain + kPhotoMean + grain.uniform(-kGrain, kGrain);
      value = static_cast<float>(std::clamp(adjusted, 0.0, 1.0));
    }
  }
  return picture;
}

/// Calls `visit` with each pair of corresponding planes, broadcasting a single channel.
template <class Visit>
void for_each_pair(const HostImage& a, const HostImage& b, const Visit& visit) {
  for (std::int64_t c = 0; c < std::max(a.channels, b.channels); ++c)
    visit(a.plane(c % a.channels), b.plane(c % b.channels));
}

}  // namespace

HostImage HostImage::mapped(const Affine& map) const {
  HostImage result = *this;
  for (std::int64_t c = 0; c < channels; ++c) {
    const std::size_t entry = c % map.gain.size();
    for (float& value : result.plane(c))
      value = static_cast<float>(value * map.gain[entry] + map.offset[entry]);
  }
  return result;
}

HostImage HostImage::slice_channels(std::int64_t first, std::int64_t count) const {
  return {count, size, {values.begin() + first * pixels(), values.begin() + (first + count) * pixels()}};
}

HostImage HostImage::cropped(Size corner, Size kept) const {
  HostImage result{channels, kept};
  for (std::int64_t c = 0; c < channels; ++c) {
    for (std::int64_t row = corner.height; row < corner.height + kept.height; ++row) {
      const std::span line = plane(c).subspan(row * size.width + corner.width, kept.width);
      result.values.insert(result.values.end(), line.begin(), line.end());
    }
  }
  return result;
}

HostImage HostImage::interior() const {
  const Size border{size.width / 8, size.height / 8};
  return cropped(border, {size.width - 2 * border.width, size.height - 2 * border.height});
}

Moments::Moments(std::span<const float> values)
    : mean(std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size())) {
  for (const double value : values) variance += (value - mean) * (value - mean);
  variance /= static_cast<double>(values.size());
}

double covariance(std::span<const float> a, std::span<const float> b) {
  const double mean_of_a = Moments(a).mean;
  const double mean_of_b = Moments(b).mean;
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += (a[i] - mean_of_a) * (b[i] - mean_of_b);
  return sum / static_cast<double>(a.size());
}

double correlation(const HostImage& a, const HostImage& b) {
  double joint = 0;
  std::array<double, 2> own{};
  for_each_pair(a, b, [&](std::span<const float> first, std::span<const float> second) {
    joint += covariance(first, second);
    own[0] += Moments(first).variance;
    own[1] += Moments(second).variance;
  });
  return own[0] * own[1] > 0 ? joint / std::sqrt(own[0] * own[1]) : 0;
}

double distance(const HostImage& a, const HostImage& b) {
  double sum = 0;
  for_each_pair(a, b, [&](std::span<const float> first, std::span<const float> second) {
    for (std::size_t i = 0; i < first.size(); ++i) sum += std::pow(double{first[i]} - second[i], 2);
  });
  return std::sqrt(sum / static_cast<double>(std::max(a.values.size(), b.values.size())));
}

HostImage test_picture(Size size, std::int64_t colours, std::uint64_t seed) {
  // A larger image is tiled with mirrored copies, so that its edges are just as sharp and it is just as quick
  // to draw.
  constexpr std::int64_t kMaxSide = 96;
  const std::int64_t side = std::clamp<std::int64_t>(std::max(size.width, size.height), 2, kMaxSide);
  const HostImage leaves = dead_leaves(side, colours, Rng(seed));
  const auto mirrored = [&](std::int64_t position) {
    return position / side % 2 == 0 ? position % side : side - 1 - position % side;
  };
  HostImage picture{colours, size};
  for (std::int64_t c = 0; c < colours; ++c) {
    for (std::int64_t row = 0; row < size.height; ++row) {
      for (std::int64_t column = 0; column < size.width; ++column)
        picture.values.push_back(leaves.plane(c)[mirrored(row) * side + mirrored(column)]);
    }
  }
  return picture;
}

}  // namespace impasto::detection
