#include "frames/image/yuv.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "frames/texture.h"
#include "graph/border.h"

namespace impasto {
namespace {

/// Resampling along one axis: each output is a weighted sum of `taps` neighbouring inputs.
class Table {
 public:
  Table(std::int64_t inputs, Border border) : inputs_(inputs), border_(border) {}

  void add_output(std::int64_t first, std::initializer_list<double> weights) {
    ++outputs_;
    for (const double weight : weights) {
      positions_.push_back(resolve_border(first++, inputs_, border_));
      weights_.push_back(weight);
    }
  }

  std::int64_t outputs() const { return outputs_; }
  GraphValue positions(ImageBuilder& builder) const {
    Tensor tensor(DataType::Int64, shape());
    std::ranges::copy(positions_, tensor.values<std::int64_t>().begin());
    return builder.constant(tensor);
  }
  GraphValue weights(ImageBuilder& builder) const { return builder.floats(shape(), weights_); }

 private:
  Shape shape() const { return {outputs_, std::ssize(weights_) / outputs_}; }

  std::int64_t inputs_;
  Border border_;
  std::int64_t outputs_ = 0;
  std::vector<std::int64_t> positions_;
  std::vector<double> weights_;
};

Table unchanged(std::int64_t extent) {
  Table table(extent, Border::Edge);
  for (std::int64_t i = 0; i < extent; ++i) table.add_output(i, {1});
  return table;
}

/// To `extent` pixels. Between centred samples it follows the slope and keeps each pair's mean.
Table doubled(std::int64_t extent, bool is_centred) {
  constexpr double kSlope = 0.125;
  Table table(divide_up(extent, 2), Border::Edge);
  for (std::int64_t i = 0; i < extent; ++i) {
    const bool is_first = i % 2 == 0;
    if (is_centred) {
      const double slope = !is_first ? kSlope : i + 1 < extent ? -kSlope : 0;
      table.add_output(i / 2 - 1, {-slope, 1, slope});
    } else {
      table.add_output(i / 2, {is_first ? 1 : 0.5, is_first ? 0 : 0.5});
    }
  }
  return table;
}

/// From `extent` pixels: each pair's mean, or the low pass of the 5/3 wavelet.
Table halved(std::int64_t extent, bool is_centred) {
  Table table(extent, is_centred ? Border::Edge : Border::Reflect);
  for (std::int64_t i = 0; i < extent; i += 2) {
    if (is_centred) {
      table.add_output(i, {0.5, 0.5});
    } else {
      table.add_output(i - 2, {-0.125, 0.25, 0.75, 0.25, -0.125});
    }
  }
  return table;
}

/// Doubles or halves the axes whose chroma is reduced by more than `factor`, which is 1 or 2. `full` is the
/// size of the luma.
ImageValue octave(ImageBuilder& builder, const ImageValue& planes, const PixelFormat& format, Size full,
                  std::int64_t factor, Table (*change)(std::int64_t, bool)) {
  if (format.chroma.width <= factor && format.chroma.height <= factor) return planes;
  const auto table = [&](std::int64_t Size::* side, bool is_centred) {
    return format.chroma.*side > factor ? change(divide_up(full.*side, factor), is_centred)
                                        : unchanged(planes.size.*side);
  };
  const Table rows = table(&Size::height, format.siting != Siting::TopLeft);
  const Table columns = table(&Size::width, format.siting == Siting::Centre);
  return {builder.node("impasto.Resample", {planes, rows.positions(builder), rows.weights(builder),
                                            columns.positions(builder), columns.weights(builder)}),
          planes.channels,
          {columns.outputs(), rows.outputs()}};
}

}  // namespace

std::array<double, 3> luma_weights(const PixelFormat& format) {
  switch (is_yuv(format) ? format.matrix : Matrix::Bt601) {
    case Matrix::Bt709: return {0.2126, 0.7152, 0.0722};
    case Matrix::Bt2020: return {0.2627, 0.678, 0.0593};
    default: return {0.299, 0.587, 0.114};
  }
}

ImageValue to_rgb(ImageBuilder& builder, const Yuv& yuv, const PixelFormat& format) {
  const Size size = yuv.luma.size;
  ImageValue chroma = yuv.chroma;
  for (const std::int64_t factor : {2, 1}) chroma = octave(builder, chroma, format, size, factor, doubled);

  const auto [red, green, blue] = luma_weights(format);
  const double blue_per_u = 2 * (1 - blue);
  const double red_per_v = 2 * (1 - red);
  const auto term = [&](std::int64_t channel, const std::array<double, 3>& factors) {
    return builder.node("Mul", {builder.channels(chroma, channel, 1), builder.floats({1, 3, 1, 1}, factors)});
  };
  const ImageValue sum{builder.node("Add", {term(0, {0, -blue_per_u * blue / green, blue_per_u}),
                                            term(1, {red_per_v, -red_per_v * red / green, 0})}),
                       3, size};
  return builder.clamp(builder.apply("Add", sum, {yuv.luma}), 0, kWhite);
}

Yuv to_yuv(ImageBuilder& builder, const ImageValue& colour, const PixelFormat& format) {
  const std::array weights = luma_weights(format);
  const ImageValue shown = builder.clamp(colour, 0, kWhite);
  if (colour.channels == 1) {
    const Shape plane = format.planes(colour.size)[1];
    return {shown, builder.expand({builder.number(0)}, 2, {plane[1], plane[0]})};
  }
  ImageValue reduced = shown;
  for (const std::int64_t factor : {1, 2})
    reduced = octave(builder, reduced, format, colour.size, factor, halved);
  // A primary's distance from the luma.
  const auto difference = [&](int primary) {
    std::array<double, 3> factors{};
    for (int c = 0; c < 3; ++c) factors[c] = (int{c == primary} - weights[c]) / (2 * (1 - weights[primary]));
    return builder.mix(reduced, factors);
  };
  return {builder.mix(shown, weights), builder.join_channels(difference(2), difference(0))};
}

}  // namespace impasto
