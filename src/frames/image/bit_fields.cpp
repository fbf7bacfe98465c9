// The bits are moved with integer arithmetic, since a float in the graph may be stored as fp16.
#include "frames/image/bit_fields.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "frames/texture.h"

namespace impasto {
namespace {

// An unsigned 11-bit float has the exponent of fp16 and 6 bits of mantissa. A 10-bit one lacks the lowest.
constexpr int kMantissaCodes = 64;
constexpr int kMinExponent = -14;
constexpr int kInfinityCode = 31 * kMantissaCodes;

/// Returns one uint32 for each channel.
GraphValue channel_words(ImageBuilder& builder, std::initializer_list<std::uint32_t> words) {
  Tensor tensor(DataType::UInt32, {1, std::ssize(words), 1, 1});
  std::ranges::copy(words, tensor.values<std::uint32_t>().begin());
  return builder.constant(tensor);
}

/// Returns `(word >> shift) & mask` for each channel, where the divisor is `1 << shift`.
GraphValue extract_fields(ImageBuilder& builder, const GraphValue& word,
                          std::initializer_list<std::uint32_t> divisors,
                          std::initializer_list<std::uint32_t> masks) {
  const GraphValue shifted = builder.node("Div", {word, channel_words(builder, divisors)});
  return builder.node("BitwiseAnd", {shifted, channel_words(builder, masks)});
}

/// Returns the value of each 11-bit float, with white at 255.
Tensor small_float_table() {
  Tensor table(DataType::Float32, {kInfinityCode + kMantissaCodes});
  for (int code = 0; code < table.count(); ++code) {
    const int binade = std::max(code / kMantissaCodes - 1, 0);
    const double value = std::ldexp(1.0 * code / kMantissaCodes - binade, binade + kMinExponent);
    table.values<float>()[code] = code < kInfinityCode    ? static_cast<float>(kWhite * value)
                                  : code == kInfinityCode ? std::numeric_limits<float>::infinity()
                                                          : std::numeric_limits<float>::quiet_NaN();
  }
  return table;
}

/// Returns the unrounded codes of 11-bit floats. They are continuous in the value, so a logarithm that is
/// slightly off at a power of 2 does no harm.
ImageValue small_float_codes(ImageBuilder& builder, const ImageValue& colour) {
  constexpr double kLargest = 64512;  // This is the largest 10-bit float.
  const ImageValue value = builder.clamp(builder.affine(colour, 1 / kWhite), 0, kLargest);
  const ImageValue normal = builder.apply("Max", value, {builder.number(std::exp2(kMinExponent))});
  const ImageValue exponent =
      builder.apply("Floor", builder.affine(builder.apply("Log", normal), 1 / std::log(2.0)));
  const ImageValue significand =
      builder.apply("Div", value, {builder.node("Pow", {builder.number(2), exponent})});
  return builder.affine(builder.apply("Add", significand, {exponent}), kMantissaCodes,
                        -kMinExponent * kMantissaCodes);
}

}  // namespace

ColourAlpha unpack_bit_fields(ImageBuilder& builder, const GraphValue& words, const PixelFormat& format,
                              Size size) {
  const GraphValue word = builder.node("Reshape", {words, builder.integers({1, 1, size.height, size.width})});
  if (format.layout == Layout::R11G11B10) {
    const GraphValue codes = extract_fields(builder, word, {1, 1 << 11, 1 << 21}, {0x7FF, 0x7FF, 0x7FE});
    const GraphValue table = builder.constant(small_float_table());
    return {{builder.node("Gather", {table, builder.cast(codes, DataType::Int32)}), 3, size}};
  }
  const auto scaled = [&](const GraphValue& codes, std::int64_t channels, double white) {
    return builder.affine({builder.cast(codes, DataType::Float32), channels, size}, kWhite / white);
  };
  ColourAlpha picture{
      scaled(extract_fields(builder, word, {1, 1 << 10, 1 << 20}, {0x3FF, 0x3FF, 0x3FF}), 3, 0x3FF)};
  if (has_alpha(format)) picture.alpha = scaled(extract_fields(builder, word, {1 << 30}, {3}), 1, 3);
  return picture;
}

GraphValue pack_bit_fields(ImageBuilder& builder, const ColourAlpha& picture, const PixelFormat& format) {
  std::optional<GraphValue> word;
  const auto add_field = [&](const ImageValue& code, int shift) {
    const GraphValue field =
        builder.node("Mul", {builder.cast(builder.apply("Round", code), DataType::UInt32),
                             channel_words(builder, {1U << shift})});
    word = word ? builder.node("Add", {*word, field}) : field;
  };
  const auto normalised = [&](const ImageValue& image, double white) {
    return builder.clamp(builder.affine(image, white / kWhite), 0, white);
  };
  for (int index = 0; index < 3; ++index) {
    const ImageValue channel = builder.channels(picture.colour, index, 1);
    if (format.layout == Layout::Rgb10A2) {
      add_field(normalised(channel, 0x3FF), 10 * index);
    } else {
      add_field(builder.affine(small_float_codes(builder, channel), index == 2 ? 0.5 : 1), 11 * index);
    }
  }
  if (format.layout == Layout::Rgb10A2) add_field(normalised(*picture.alpha, 3), 30);
  const Size size = picture.colour.size;
  return builder.node("Reshape", {*word, builder.integers({size.height, size.width, 1})});
}

}  // namespace impasto
