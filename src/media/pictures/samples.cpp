#include "media/pictures/samples.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/elements.h"
#include "media/pictures/codec.h"

namespace impasto {
namespace {

/// Multiplies each pixel's colours by a function of its alpha, which that gets in 0..1.
void scale_colours(Tensor& pixels, double (*factor_for)(double coverage)) {
  if (!has_alpha_channel(pixels)) return;
  const bool is_integer = !is_float(pixels.type());
  const double opaque = !is_integer ? 1 : pixels.type() == DataType::UInt8 ? 255 : 65535;
  const std::int64_t colours = colour_channels(pixels);
  with_element_type(pixels.type(), [&]<class Sample>(Sample) {
    for (std::int64_t i = 0; i < pixels.count(); i += colours + 1) {
      const std::span<Sample> pixel = pixels.values<Sample>().subspan(i, colours + 1);
      const double factor = factor_for(convert<double>(pixel.back()) / opaque);
      for (Sample& colour : pixel.first(colours))
        colour = convert<Sample>(convert<double>(colour) * factor + (is_integer ? 0.5 : 0));
    }
  });
}

}  // namespace

void check_pixel_count(std::int64_t height, std::int64_t width, std::int64_t frames) {
  constexpr std::int64_t kMaxMegapixels = 500;
  if (height < 1 || width < 1) fail("its size, {}x{}, is impossible", width, height);
  if (width <= kMaxMegapixels * 1'000'000 / frames / height) return;
  fail("its size, {}x{}{}, is past the limit of {} megapixels", width, height,
       frames > 1 ? fmt::format(" in {} frames", frames) : "", kMaxMegapixels);
}

Tensor allocate_pixels(DataType type, std::int64_t height, std::int64_t width, std::int64_t channels) {
  check_pixel_count(height, width);
  return {type, {height, width, channels}};
}

Tensor top_rows(const Tensor& pixels, std::int64_t count) {
  const Shape& shape = pixels.shape();
  if (count <= 0) throw Error(kTruncatedMessage);
  if (count >= shape[0]) return pixels;
  Tensor rows(pixels.type(), {count, shape[1], shape[2]});
  std::ranges::copy(pixels.bytes().first(rows.bytes().size()), rows.bytes().begin());
  return rows;
}

Tensor apply_orientation(const Tensor& pixels, int orientation) {
  if (orientation == 1) return pixels;

  // An axis of the stored pixels, with its stride in bytes.
  struct StridedAxis {
    std::int64_t count;
    std::int64_t stride;
  };
  const Shape& shape = pixels.shape();
  const std::int64_t pixel_bytes = shape[2] * static_cast<std::int64_t>(size_of(pixels.type()));
  StridedAxis rows{shape[0], shape[1] * pixel_bytes};
  StridedAxis columns{shape[1], pixel_bytes};
  const std::byte* origin = pixels.bytes().data();
  const auto reverse = [&](StridedAxis& axis) {
    origin += (axis.count - 1) * axis.stride;
    axis.stride = -axis.stride;
  };
  if (orientation >= 5) std::swap(rows, columns);
  // The values 0 to 3 flip nothing, horizontally, both ways and vertically.
  const int mirroring = (orientation - 1) % 4;
  if (mirroring == 1 || mirroring == 2) reverse(columns);
  if (mirroring >= 2) reverse(rows);

  Tensor result(pixels.type(), {rows.count, columns.count, shape[2]});
  std::byte* to = result.bytes().data();
  for (std::int64_t y = 0; y < rows.count; ++y) {
    for (std::int64_t x = 0; x < columns.count; ++x, to += pixel_bytes) {
      std::memcpy(to, origin + y * rows.stride + x * columns.stride, pixel_bytes);
    }
  }
  return result;
}

Tensor select_channels(const Tensor& pixels, const std::vector<int>& channels) {
  const Shape& shape = pixels.shape();
  Tensor result(pixels.type(), {shape[0], shape[1], std::ssize(channels)});
  with_element_type(pixels.type(), [&]<class Sample>(Sample) {
    Sample* to = result.values<Sample>().data();
    for (std::int64_t pixel = 0; pixel < pixels.count(); pixel += shape[2]) {
      for (const int channel : channels) *to++ = pixels.values<Sample>()[pixel + channel];
    }
  });
  return result;
}

void premultiply(Tensor& pixels) {
  scale_colours(pixels, [](double coverage) { return coverage; });
}

void unpremultiply(Tensor& pixels) {
  scale_colours(pixels, [](double coverage) { return coverage > 0 ? 1 / coverage : 1; });
}

Tensor flatten_over_white(const Tensor& pixels) {
  if (!has_alpha_channel(pixels)) return pixels;
  const std::int64_t colours = colour_channels(pixels);
  Tensor result(pixels.type(), {pixels.shape()[0], pixels.shape()[1], colours});
  with_sample_type(pixels, [&]<class Sample>(Sample) {
    constexpr std::uint32_t kMaxSample = std::numeric_limits<Sample>::max();
    const std::span<const Sample> from = pixels.values<Sample>();
    auto to = result.values<Sample>().begin();
    for (auto pixel = from.begin(); pixel != from.end(); pixel += colours + 1) {
      const std::uint32_t alpha = pixel[colours];
      for (int c = 0; c < colours; ++c)
        *to++ = (pixel[c] * alpha + kMaxSample * (kMaxSample - alpha) + kMaxSample / 2) / kMaxSample;
    }
  });
  return result;
}

void convert_row_to_8_bits(const Tensor& pixels, std::int64_t y, int channels, std::uint8_t* row) {
  const std::int64_t width = pixels.shape()[1];
  const std::int64_t stored = pixels.shape()[2];
  with_sample_type(pixels, [&]<class Sample>(Sample) {
    constexpr int kStep = std::numeric_limits<Sample>::max() / 255;
    for (int c = 0; c < channels; ++c) {
      const Sample* from = &pixels.values<Sample>()[y * width * stored + (c == 3       ? stored - 1
                                                                          : stored < 3 ? 0
                                                                                       : c)];
      for (std::int64_t x = 0; x < width; ++x) row[x * channels + c] = (from[x * stored] + kStep / 2) / kStep;
    }
  });
}

}  // namespace impasto
