// Impasto's own colour operators. An image has three channels along `axis`, in any value range. Its rows and
// columns are the last two of the other axes, and any before them are batch axes.
#include <array>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

constexpr int kSectors = 6;  ///< The number of sectors in the hue circle.

struct Colours {
  explicit Colours(const Call& call) : all(call.input(0)), axis(call.axis(all.rank(), -1)) {
    if (!is_float(all.type)) fail("it takes floats, not {}", name_of(all.type));
    if (all.shape[axis] != 3)
      fail("the shape {} does not have 3 channels along axis {}", to_string(all.shape), axis);
  }

  Value channel(int index) const { return slice(all, axis, index, 1); }
  Value extreme(Op op) const { return map(op, map(op, channel(0), channel(1)), channel(2)); }

  Value all;
  int axis;
};

/// The HSV value, which is the max channel, and the chroma, which is the max minus the min.
struct Spread {
  explicit Spread(const Colours& rgb) : value(rgb.extreme(Op::Max)), chroma(value - rgb.extreme(Op::Min)) {}

  /// Returns `x`, or 0 for colours with no positive channel, which have no saturation.
  Value unless_black(const Value& x) const { return select(map(Op::Less, 0, value), x, 0); }

  Value value;
  Value chroma;
};

Value fraction(const Value& x) { return x - map(Op::Floor, x); }

/// Returns the hue in turns, from -1/6 to 5/6.
Value hue_of(const Colours& rgb, const Spread& spread) {
  const auto leads = [&](int index) { return map(Op::Equal, rgb.channel(index), spread.value); };
  const auto sector = [&](int index) {
    return (rgb.channel((index + 1) % 3) - rgb.channel((index + 2) % 3)) / spread.chroma + 2 * index;
  };
  const Value sectors = select(leads(0), sector(0), select(leads(1), sector(1), sector(2)));
  return select(map(Op::Equal, spread.chroma, 0), 0, sectors / kSectors);
}

/// Converts hue, chroma and value to RGB. A channel equals `value` within one sector of its own hue, and
/// falls by `chroma` over the next.
Value from_hue(const Colours& like, const Value& hue, const Value& chroma, const Value& value) {
  const Value own_hues = cast(along_axis(iota(*hue.builder, 3), like.axis, hue.rank()), hue.type) / 3;
  const Value distance = map(Op::Abs, fraction(hue + (0.5 - own_hues)) - 0.5) * kSectors;
  return value - clamp(distance - 1, 0, 1) * chroma;
}

Value rgb_to_hsv(const Call& call) {
  const Colours rgb(call);
  const Spread spread(rgb);
  // A hue just below 0 rounds to 1, which the second fraction takes back to 0.
  const Value hue = fraction(fraction(hue_of(rgb, spread)));
  return concat({hue, spread.unless_black(spread.chroma / spread.value), spread.value}, rgb.axis);
}

Value hsv_to_rgb(const Call& call) {
  const Colours hsv(call);
  return from_hue(hsv, hsv.channel(0), hsv.channel(1) * hsv.channel(2), hsv.channel(2));
}

Value amount_of(const Call& call) { return cast(reshape(call.input(1), {}), call.input(0).type); }

/// Scales the saturation, which scales each channel's distance from the max, until the min reaches 0.
Value saturation(const Call& call) {
  const Colours rgb(call);
  const Spread spread(rgb);
  const Value factor = clamp(amount_of(call), 0, spread.value / spread.chroma);
  return spread.value - (spread.value - rgb.all) * spread.unless_black(factor);
}

Value hue(const Call& call) {
  const Colours rgb(call);
  const Spread spread(rgb);
  return from_hue(rgb, hue_of(rgb, spread) + amount_of(call), spread.unless_black(spread.chroma),
                  spread.value);
}

/// Scales each channel's distance from its mean. It takes any number of channels.
Value contrast(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 3);
  if (!is_float(x.type)) fail("it takes floats, not {}", name_of(x.type));
  std::vector<int> others = axis_range(0, x.rank());
  std::erase(others, call.axis(x.rank(), -1));
  const Value mean = reduce(Reduce::Kind::Mean, x, {others.end() - 2, others.end()});
  return (x - mean) * amount_of(call) + mean;
}

/// Lowers `impasto.Shade`. The input is NCHW, with the colour channels followed by a factor for each. The
/// result is their products, as NHWC uint8.
Value shade(const Call& call) {
  const Value& x = call.input(0);
  if (x.rank() != 4 || x.type != DataType::Float32 || x.shape[1] % 2 != 0 || x.count() == 0)
    fail("it takes a float32 image with an even number of channels, not {} {}", name_of(x.type),
         to_string(x.shape));
  const Value image = to_image(x);
  const std::int64_t channels = image.shape[Channel] / 2;
  const Value colours = slice(image, Channel, 0, channels);
  Value bytes = x.builder->allocate(DataType::UInt8, colours.shape);
  x.builder->emit(Elementwise{
      shading_expr(), DataType::Float32, {colours, slice(image, Channel, channels, channels)}, bytes});
  return bytes;
}

constexpr auto kColourOperators = std::to_array<Operator>({
    {"impasto.Contrast", 1, 2, "axis", contrast},
    {"impasto.HsvToRgb", 1, 1, "axis", hsv_to_rgb},
    {"impasto.Hue", 1, 2, "axis", hue},
    {"impasto.RgbToHsv", 1, 1, "axis", rgb_to_hsv},
    {"impasto.Saturation", 1, 2, "axis", saturation},
    {"impasto.Shade", 1, 1, "", shade},
});

}  // namespace

Operators colour_operators() { return kColourOperators; }

}  // namespace impasto::lowering
