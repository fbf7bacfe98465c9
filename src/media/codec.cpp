#include "media/codec.h"

namespace impasto {

Tensor allocate_pixels(DataType type, std::int64_t height, std::int64_t width, std::int64_t channels) {
  constexpr std::int64_t kMostMegapixels = 500;
  if (height * width > kMostMegapixels * 1'000'000) {
    fail("its size, {}x{}, is past the limit of {} megapixels", width, height, kMostMegapixels);
  }
  return {type, {height, width, channels}};
}

}  // namespace impasto
