#include "frames/ranges.h"

#include <numeric>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"

namespace impasto {
namespace {

double for_channel(const std::vector<double>& values, std::int64_t channel, double otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

/// Whether the result is a picture in the terms in which the model was fed one.
bool comes_out_as_fed(const Anatomy& anatomy, const FrameOptions& options) {
  return anatomy.gives_picture() && !options.out_range &&
         is_real(anatomy.input.type) == is_real(anatomy.output.type);
}

Affine stated_result_encoding(const Anatomy& anatomy, const FrameOptions& options) {
  return levels_to(options.out_range.value_or(natural_range(anatomy.output.type)));
}

}  // namespace

ValueRange natural_range(DataType type) {
  return {0, is_real(type) || type == DataType::Bool ? 1 : type == DataType::UInt16 ? 65535 : kWhite};
}

Affine levels_to(ValueRange range) {
  if (range.low == range.high) fail("the range {}..{} is empty", range.low, range.high);
  return {{(range.high - range.low) / kWhite}, {range.low}};
}

ValueRange input_range(const Port& input, const FrameOptions& options) {
  return options.range.value_or(natural_range(input.type));
}

Affine encoding(const Port& input, const FrameOptions& options, std::int64_t colours) {
  for (const std::size_t count : {options.mean.size(), options.deviation.size()}) {
    if (count <= 1 || std::cmp_equal(count, colours)) continue;
    fail("a mean or deviation of {} values does not suit a model of {} colour channels", count, colours);
  }
  const Affine plain = levels_to(input_range(input, options));
  Affine map;
  for (std::int64_t c = 0; c < colours; ++c) {
    const double deviation = for_channel(options.deviation, c, 1);
    if (deviation == 0) fail("a deviation cannot be 0");
    map.gain.push_back(plain.gain[0] / deviation);
    map.offset.push_back((plain.offset[0] - for_channel(options.mean, c, 0)) / deviation);
  }
  return map;
}

Affine result_encoding(const Anatomy& anatomy, const FrameOptions& options) {
  if (!comes_out_as_fed(anatomy, options)) return stated_result_encoding(anatomy, options);
  return encoding(anatomy.input, options, anatomy.meaning == Meaning::Colour ? 3 : 1);
}

Affine result_alpha_encoding(const Anatomy& anatomy, const FrameOptions& options) {
  if (!comes_out_as_fed(anatomy, options)) return stated_result_encoding(anatomy, options);
  return levels_to(input_range(anatomy.input, options));
}

ValueRange result_range(const Anatomy& anatomy, const FrameOptions& options) {
  const auto mean = [](const std::vector<double>& values) {
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  };
  const Affine map = result_encoding(anatomy, options);
  return {mean(map.offset), mean(map.offset) + kWhite * mean(map.gain)};
}

bool may_stretch(const Anatomy& anatomy, const FrameOptions& options) {
  return anatomy.meaning == Meaning::Mask && !anatomy.is_bounded && is_real(anatomy.output.type) &&
         !options.out_range;
}

}  // namespace impasto
