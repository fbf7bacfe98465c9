#include "frames/signature/ranges.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"

namespace impasto {
namespace {

double for_channel(const std::vector<double>& values, std::int64_t channel, double fallback) {
  return values.empty() ? fallback : values[values.size() == 1 ? 0 : channel];
}

}  // namespace

double mean_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

Normalization Normalization::imagenet(std::int64_t colours, bool is_bgr) {
  if (colours == 1) return {{0, 1}, {0.449}, {0.226}};
  if (is_bgr) return {{0, 1}, {0.406, 0.456, 0.485}, {0.225, 0.224, 0.229}};
  return {{0, 1}, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
}

Normalization Normalization::for_type(DataType type) {
  return {{0, is_float(type) || type == DataType::Bool ? 1 : type == DataType::UInt16 ? 65535 : kWhite}};
}

Affine Normalization::encoding(std::int64_t colours) const {
  if (range.low == range.high) fail("the range {}..{} is empty", range.low, range.high);
  for (const std::size_t count : {mean.size(), deviation.size()}) {
    if (count <= 1 || std::cmp_equal(count, colours)) continue;
    fail("a mean or deviation of {} values does not suit a model of {} colour channels", count, colours);
  }
  Affine map;
  for (std::int64_t c = 0; c < colours; ++c) {
    const double divisor = for_channel(deviation, c, 1);
    if (divisor == 0) fail("a deviation cannot be 0");
    map.gain.push_back((range.high - range.low) / kWhite / divisor);
    map.offset.push_back((range.low - for_channel(mean, c, 0)) / divisor);
  }
  return map;
}

Normalization Normalization::for_colours(std::int64_t colours) const {
  const auto merged = [&](const std::vector<double>& values) {
    return colours == 1 && values.size() > 1 ? std::vector{mean_of(values)} : values;
  };
  return {range, merged(mean), merged(deviation)};
}

ValueRange Normalization::extremes() const {
  const Affine map = encoding(std::max<std::int64_t>({1, std::ssize(mean), std::ssize(deviation)}));
  return {mean_of(map.offset), mean_of(map.offset) + kWhite * mean_of(map.gain)};
}

std::string Normalization::name() const {
  std::string text = fmt::format("{:g}..{:g}", range.low, range.high);
  if (*this == imagenet(3, false) || *this == imagenet(3, true) || *this == imagenet(1, false))
    return text + " with ImageNet's mean and deviation";
  if (!mean.empty()) text += fmt::format(" less {:.3g}", fmt::join(mean, ","));
  if (!deviation.empty()) text += fmt::format(" over {:.3g}", fmt::join(deviation, ","));
  return text;
}

std::optional<Normalization> explicit_normalization(const FrameOptions& options, DataType type) {
  if (!options.range && options.mean.empty() && options.deviation.empty()) return std::nullopt;
  // A mean such as 123.7 implies the range 0..255.
  const bool is_byte_range = is_float(type) && !options.mean.empty() && mean_of(options.mean) > 16;
  const Normalization defaults = is_byte_range ? Normalization::bytes() : Normalization::for_type(type);
  return Normalization{options.range.value_or(defaults.range), options.mean, options.deviation};
}

}  // namespace impasto
