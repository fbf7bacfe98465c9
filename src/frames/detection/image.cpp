#include "frames/detection/image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/rng.h"

namespace impasto::detection {
namespace {

/// Later leaves are smaller and fainter, so that the spectrum falls as that of a photo does.
void draw_leaf(Image& picture, int index, Rng rng) {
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

Image dead_leaves(std::int64_t side, std::int64_t colours, Rng rng) {
  constexpr int kLeaves = 60;
  constexpr double kGrain = 0.01;
  Image picture{colours, {side, side}, std::vector<float>(colours * side * side, kPhotoMean)};
  for (int index = 0; index < kLeaves; ++index) draw_leaf(picture, index, rng.split(index));
  const double gain = kPhotoDeviation / std::sqrt(Moments(picture.values).variance);
  for (std::int64_t c = 0; c < colours; ++c) {
    const double mean = Moments(picture.plane(c)).mean;
    Rng grain = rng;
    for (float& value : picture.plane(c)) {
      const double level = (value - mean) * gain + kPhotoMean + grain.uniform(-kGrain, kGrain);
      value = static_cast<float>(std::clamp(level, 0.0, 1.0));
    }
  }
  return picture;
}

/// Calls `visit` with each pair of planes that belong together.
template <class Visit>
void for_each_pair(const Image& a, const Image& b, const Visit& visit) {
  for (std::int64_t c = 0; c < std::max(a.channels, b.channels); ++c)
    visit(a.plane(c % a.channels), b.plane(c % b.channels));
}

}  // namespace

Image Image::mapped(const Affine& map) const {
  Image result = *this;
  for (std::int64_t c = 0; c < channels; ++c) {
    const std::size_t entry = c % map.gain.size();
    for (float& value : result.plane(c))
      value = static_cast<float>(value * map.gain[entry] + map.offset[entry]);
  }
  return result;
}

Image Image::some_channels(std::int64_t first, std::int64_t count) const {
  return {count, size, {values.begin() + first * pixels(), values.begin() + (first + count) * pixels()}};
}

Image Image::cropped(Size corner, Size kept) const {
  Image result{channels, kept};
  for (std::int64_t c = 0; c < channels; ++c) {
    for (std::int64_t row = corner.height; row < corner.height + kept.height; ++row) {
      const std::span line = plane(c).subspan(row * size.width + corner.width, kept.width);
      result.values.insert(result.values.end(), line.begin(), line.end());
    }
  }
  return result;
}

Image Image::interior() const {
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

double correlation(const Image& a, const Image& b) {
  double joint = 0;
  std::array<double, 2> own{};
  for_each_pair(a, b, [&](std::span<const float> first, std::span<const float> second) {
    joint += covariance(first, second);
    own[0] += Moments(first).variance;
    own[1] += Moments(second).variance;
  });
  return own[0] * own[1] > 0 ? joint / std::sqrt(own[0] * own[1]) : 0;
}

double distance(const Image& a, const Image& b) {
  double sum = 0;
  for_each_pair(a, b, [&](std::span<const float> first, std::span<const float> second) {
    for (std::size_t i = 0; i < first.size(); ++i) sum += std::pow(double{first[i]} - second[i], 2);
  });
  return std::sqrt(sum / static_cast<double>(std::max(a.values.size(), b.values.size())));
}

Image test_picture(Size size, std::int64_t colours, std::uint64_t seed) {
  // A larger picture mirrors this one, so that its edges stay as sharp and it is as quick to draw.
  constexpr std::int64_t kLargestSide = 96;
  const std::int64_t side = std::clamp<std::int64_t>(std::max(size.width, size.height), 2, kLargestSide);
  const Image leaves = dead_leaves(side, colours, Rng(seed));
  const auto mirrored = [&](std::int64_t position) {
    return position / side % 2 == 0 ? position % side : side - 1 - position % side;
  };
  Image picture{colours, size};
  for (std::int64_t c = 0; c < colours; ++c) {
    for (std::int64_t row = 0; row < size.height; ++row) {
      for (std::int64_t column = 0; column < size.width; ++column)
        picture.values.push_back(leaves.plane(c)[mirrored(row) * side + mirrored(column)]);
    }
  }
  return picture;
}

}  // namespace impasto::detection
