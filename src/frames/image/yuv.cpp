#include "frames/image/yuv.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "frames/texture.h"
#include "graph/border.h"

namespace impasto {
namespace {

/// A resampling filter along one axis. Each output is a weighted sum of the same number of consecutive
/// inputs.
class ResampleTable {
 public:
  ResampleTable(std::int64_t inputs, Border border) : inputs_(inputs), border_(border) {}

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

ResampleTable identity_filter(std::int64_t extent) {
  ResampleTable table(extent, Border::Edge);
  for (std::int64_t i = 0; i < extent; ++i) table.add_output(i, {1});
  return table;
}

/// Returns the filter that upsamples by 2, to `extent` pixels. Co-sited samples are interpolated linearly.
/// For centred samples it follows the local slope and preserves the mean of each pair.
ResampleTable upsampling_filter(std::int64_t extent, bool is_centred) {
  constexpr double kSlope = 0.125;
  ResampleTable table(divide_up(extent, 2), Border::Edge);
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

/// Returns the filter that downsamples `extent` pixels by 2: the mean of each pair for centred samples, and
/// otherwise the low-pass filter of the 5/3 wavelet.
ResampleTable downsampling_filter(std::int64_t extent, bool is_centred) {
  ResampleTable table(extent, is_centred ? Border::Edge : Border::Reflect);
  for (std::int64_t i = 0; i < extent; i += 2) {
    if (is_centred) {
      table.add_output(i, {0.5, 0.5});
    } else {
      table.add_output(i - 2, {-0.125, 0.25, 0.75, 0.25, -0.125});
    }
  }
  return table;
}

/// Resamples by 2 along each axis whose chroma subsampling exceeds `factor`, which is 1 or 2. `full` is the
/// size of the luma plane.
ImageValue resample_by_two(ImageBuilder& builder, const ImageValue& image, const PixelFormat& format,
                           Size full, std::int64_t factor, ResampleTable (*make_filter)(std::int64_t, bool)) {
  if (format.chroma.width <= factor && format.chroma.height <= factor) return image;
  const auto table = [&](std::int64_t Size::* side, bool is_centred) {
    return format.chroma.*side > factor ? make_filter(divide_up(full.*side, factor), is_centred)
                                        : identity_filter(image.size.*side);
  };
  const ResampleTable rows = table(&Size::height, format.siting != Siting::TopLeft);
  const ResampleTable columns = table(&Size::width, format.siting == Siting::Centre);
  return {builder.node("impasto.Resample", {image, rows.positions(builder), rows.weights(builder),
                                            columns.positions(builder), columns.weights(builder)}),
          image.channels,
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
  for (const std::int64_t factor : {2, 1})
    chroma = resample_by_two(builder, chroma, format, size, factor, upsampling_filter);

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
  const ImageValue clamped = builder.clamp(colour, 0, kWhite);
  if (colour.channels == 1) {
    const Shape plane = format.planes(colour.size)[1];
    return {clamped, builder.expand({builder.number(0)}, 2, {plane[1], plane[0]})};
  }
  ImageValue reduced = clamped;
  for (const std::int64_t factor : {1, 2})
    reduced = resample_by_two(builder, reduced, format, colour.size, factor, downsampling_filter);
  // This returns a scaled colour difference: U for the blue primary, and V for the red.
  const auto difference = [&](int primary) {
    std::array<double, 3> factors{};
    for (int c = 0; c < 3; ++c) factors[c] = (int{c == primary} - weights[c]) / (2 * (1 - weights[primary]));
    return builder.mix(reduced, factors);
  };
  return {builder.mix(clamped, weights), builder.join_channels(difference(2), difference(0))};
}

}  // namespace impasto
