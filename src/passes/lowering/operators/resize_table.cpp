#include "passes/lowering/operators/resize_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"

namespace impasto::lowering {
namespace {

using Kernel = ResizeRule::Kernel;
using Coordinates = ResizeRule::Coordinates;
using Rounding = ResizeRule::Rounding;

double rounded(Rounding rounding, double position, float scale) {
  switch (rounding) {
    case Rounding::HalfDown: return std::ceil(position - 0.5);
    case Rounding::HalfUp: return std::floor(position + 0.5);
    case Rounding::Down: return std::floor(position);
    case Rounding::Up: return std::ceil(position);
    default: return scale < 1 ? std::ceil(position) : std::floor(position);
  }
}

/// Evaluates the triangle filter, or Keys' cubic.
double weight_at(const ResizeRule& rule, double distance) {
  const double x = std::abs(distance);
  const double a = rule.cubic_a;
  if (rule.kernel == Kernel::Linear) return std::max(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

void add_tap(Resample::Axis& table, const ResizedAxis& axis, double position, double weight) {
  const double inside = position > 0 ? std::min(position, static_cast<double>(axis.input - 1)) : 0;
  table.positions.push_back(static_cast<std::int32_t>(inside));
  table.weights.push_back(static_cast<float>(weight));
}

/// Appends the taps of one output. `width` is the factor by which antialiasing stretches the kernel.
void add_taps(Resample::Axis& table, const ResizeRule& rule, const ResizedAxis& axis, double center,
              double width) {
  const double first = std::floor(center - width * (rule.kernel == Kernel::Linear ? 1 : 2)) + 1;
  for (int tap = 0; tap < table.taps; ++tap) {
    const double position = first + tap;
    const bool is_excluded =
        rule.excludes_outside && (position < 0 || position >= static_cast<double>(axis.input));
    add_tap(table, axis, position, is_excluded ? 0 : weight_at(rule, (position - center) / width));
  }
  const std::span<float> weights = std::span(table.weights).last(table.taps);
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (sum == 0) return;
  for (float& weight : weights) weight = static_cast<float>(weight / sum);
}

}  // namespace

float source_position(Coordinates rule, const ResizedAxis& axis, std::int64_t index) {
  const auto x = static_cast<float>(index);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  const float centered = (x + 0.5F) / axis.scale;
  switch (rule) {
    case Coordinates::HalfPixel: return centered - 0.5F;
    case Coordinates::HalfPixelSymmetric: return input / 2 * (1 - output / axis.length) + centered - 0.5F;
    case Coordinates::PytorchHalfPixel: return output > 1 ? centered - 0.5F : 0;
    case Coordinates::AlignCorners: return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Coordinates::Asymmetric: return x / axis.scale;
    case Coordinates::TfHalfPixel: return centered;
    case Coordinates::Crop: break;
  }
  if (output <= 1) return (axis.start + axis.end) / 2 * (input - 1);
  return axis.start * (input - 1) + x * (axis.end - axis.start) * (input - 1) / (output - 1);
}

Resample::Axis resize_table(const ResizeRule& rule, const ResizedAxis& axis) {
  constexpr double kMaxEntries = 1 << 26;
  const bool picks = rule.kernel == Kernel::Nearest || axis.is_unchanged();
  const double width = rule.antialias ? std::max(1.0 / axis.scale, 1.0) : 1;
  const double taps = picks ? 1 : std::ceil(width * (rule.kernel == Kernel::Linear ? 2 : 4));
  if (taps * static_cast<double>(axis.output) > kMaxEntries)
    fail("an axis of {} is too long to resize to {}", axis.input, axis.output);

  Resample::Axis table{.taps = static_cast<int>(taps)};
  for (std::int64_t index = 0; index < axis.output; ++index) {
    if (axis.is_unchanged()) {
      add_tap(table, axis, static_cast<double>(index), 1);
    } else if (const double center = source_position(rule.coordinates, axis, index); picks) {
      add_tap(table, axis, rounded(rule.rounding, center, axis.scale), 1);
    } else {
      add_taps(table, rule, axis, center, width);
    }
  }
  return table;
}

}  // namespace impasto::lowering
