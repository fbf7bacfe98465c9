#include "media/pictures/codec.h"

namespace impasto {

Tensor allocate_pixels(DataType type, std::int64_t height, std::int64_t width, std::int64_t channels) {
  constexpr std::int64_t kMostMegapixels = 500;
  if (height * width > kMostMegapixels * 1'000'000) {
    fail("its size, {}x{}, is past the limit of {} megapixels", width, height, kMostMegapixels);
  }
  return {type, {height, width, channels}};
}

void narrow_row(const Tensor& pixels, std::int64_t y, int channels, std::uint8_t* row) {
  const std::int64_t width = pixels.shape()[1];
  const std::int64_t stored = pixels.shape()[2];
  const auto copy = [&]<class Sample>(std::span<const Sample> samples, int step) {
    for (int c = 0; c < channels; ++c) {
      const Sample* from = &samples[y * width * stored + (c == 3 ? stored - 1 : stored < 3 ? 0 : c)];
      for (std::int64_t x = 0; x < width; ++x) row[x * channels + c] = (from[x * stored] + step / 2) / step;
    }
  };
  pixels.type() == DataType::UInt8 ? copy(pixels.values<std::uint8_t>(), 1)
                                   : copy(pixels.values<std::uint16_t>(), 257);
}

}  // namespace impasto
