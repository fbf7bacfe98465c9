#include "train/data/degradation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "media/pictures/jpeg_round_trip.h"

namespace impasto::train {
namespace {

using Filter = Degradation::Filter;

constexpr double kMaxFilterRadius = 3;

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double filter_weight(Filter filter, double distance) {
  const double x = std::abs(distance);
  switch (filter) {
    case Filter::Lanczos: return x < 3 ? sinc(x) * sinc(x / 3) : 0;
    case Filter::Bilinear: return std::max(0.0, 1 - x);
    case Filter::Box: return x <= 0.5 ? 1 : 0;
    default: return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
  }
}

/// Resamples the rows of an image [rows, rest] to [count, rest], and returns that transposed, as
/// [rest / 3, count, 3]. Two calls thus resample both axes. `weight` takes a distance in rows of the result.
template <class Weight>
std::vector<float> resample_rows(const std::vector<float>& image, std::int64_t rows, std::int64_t count,
                                 double radius, const Weight& weight) {
  const std::int64_t rest = std::ssize(image) / rows;
  const double step = static_cast<double>(rows) / static_cast<double>(count);
  const double stretch = std::max(1.0, step);
  std::vector<float> result(rest * count);
  std::vector<float> sums(rest);
  for (std::int64_t row = 0; row < count; ++row) {
    const double centre = (static_cast<double>(row) + 0.5) * step - 0.5;
    std::ranges::fill(sums, 0);
    float total = 0;
    for (auto tap = std::llround(centre - radius * stretch); tap <= std::llround(centre + radius * stretch);
         ++tap) {
      const auto factor = static_cast<float>(weight((static_cast<double>(tap) - centre) / stretch));
      if (factor == 0) continue;
      const float* from = &image[std::clamp<std::int64_t>(tap, 0, rows - 1) * rest];
      for (std::int64_t i = 0; i < rest; ++i) sums[i] += factor * from[i];
      total += factor;
    }
    for (std::int64_t i = 0; i < rest; ++i) result[(i / 3 * count + row) * 3 + i % 3] = sums[i] / total;
  }
  return result;
}

template <class Weight>
std::vector<float> resample(const std::vector<float>& image, Size from, Size to, double radius,
                            const Weight& weight) {
  return resample_rows(resample_rows(image, from.height, to.height, radius, weight), from.width, to.width,
                       radius, weight);
}

/// Returns a number with a mean of 0 and a variance of 1, whose distribution is close to the normal one.
double nearly_normal(Rng& rng) {
  double sum = 0;
  for (int i = 0; i < 3; ++i) sum += rng.uniform(-1, 1);
  return sum;
}

}  // namespace

Degradation Degradation::random(double strength, bool is_for_denoiser, Rng& rng) {
  const auto happens = [&](double probability) { return rng.uniform(0, 1) < probability; };
  Degradation damage;
  if (strength == 0) return damage;
  constexpr std::array kFilters{Filter::Bicubic, Filter::Bicubic, Filter::Bicubic,  Filter::Bicubic,
                                Filter::Lanczos, Filter::Lanczos, Filter::Bilinear, Filter::Box};
  damage.filter = kFilters[rng.uniform_index(kFilters.size())];
  if (happens(is_for_denoiser ? 0.1 : 0.4)) return damage;
  if (!is_for_denoiser && happens(0.1)) damage.blur = strength * rng.uniform(0.1, 0.6);
  if (happens(is_for_denoiser ? 0.75 : 0.2))
    damage.noise = strength * rng.uniform(1, is_for_denoiser ? 25 : 10);
  damage.is_noise_grey = happens(0.4);
  if (happens(is_for_denoiser ? 0.5 : 0.9))
    damage.jpeg_quality = std::max(5, static_cast<int>(std::lround(95 - strength * rng.uniform(0, 60))));
  damage.subsamples = happens(0.8);
  return damage;
}

void Degradation::apply(const Tensor& clean, Rng rng, Tensor& damaged) const {
  const Size from = size_of_picture(clean);
  const Size to = size_of_picture(damaged);
  std::vector<float> image(clean.values<std::uint8_t>().begin(), clean.values<std::uint8_t>().end());
  if (blur > 0) {
    const double sigma = blur * static_cast<double>(from.width) / static_cast<double>(to.width);
    image = resample(image, from, from, 3 * sigma,
                     [=](double x) { return std::exp(-x * x / (2 * sigma * sigma)); });
  }
  if (from != to)
    image = resample(image, from, to, kMaxFilterRadius, [&](double x) { return filter_weight(filter, x); });
  const std::span levels = damaged.values<std::uint8_t>();
  double offset = 0;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    if (noise > 0 && (i % 3 == 0 || !is_noise_grey)) offset = noise * nearly_normal(rng);
    levels[i] = static_cast<std::uint8_t>(std::lrint(std::clamp(image[i] + offset, 0.0, 255.0)));
  }
  if (!jpeg_quality) return;
  const Tensor compressed = jpeg_round_trip(damaged, *jpeg_quality, subsamples);
  std::ranges::copy(compressed.values<std::uint8_t>(), levels.begin());
}

}  // namespace impasto::train
