#include "train/report/canvas.h"

#include <algorithm>

namespace impasto::train {

Canvas::Canvas(Size size) : pixels_(DataType::UInt8, {size.height, size.width, 3}) {
  std::ranges::fill(pixels_.values<std::uint8_t>(), 255);
}

void Canvas::fill(Size corner, Size size, Colour colour) {
  const Shape& shape = pixels_.shape();
  for (auto y = std::max<std::int64_t>(corner.height, 0); y < std::min(corner.height + size.height, shape[0]);
       ++y) {
    for (auto x = std::max<std::int64_t>(corner.width, 0); x < std::min(corner.width + size.width, shape[1]);
         ++x)
      std::ranges::copy(colour, &pixels_.values<std::uint8_t>()[(y * shape[1] + x) * 3]);
  }
}

void Canvas::paste(const Tensor& picture, Size corner, Size size) {
  const Shape& shape = picture.shape();
  const std::int64_t step = shape[2] == 1 ? 0 : 1;
  for (std::int64_t y = 0; y < size.height; ++y) {
    for (std::int64_t x = 0; x < size.width; ++x) {
      const std::uint8_t* pixel = &picture.values<
          std::uint8_t>()[(y * shape[0] / size.height * shape[1] + x * shape[1] / size.width) * shape[2]];
      fill({corner.width + x, corner.height + y}, {1, 1}, {pixel[0], pixel[step], pixel[2 * step]});
    }
  }
}

void Canvas::write(std::string_view number, Size corner, Colour colour) {
  constexpr std::string_view kLetters = "0123456789.-+e";
  // Each glyph is a 3x5 bitmap, with one octal digit per row, from the top.
  constexpr std::array kShapes{075557, 026227, 071747, 071717, 055711, 074717, 074757,
                               071111, 075757, 075717, 000002, 000700, 002720, 075747};
  constexpr int kDot = 2;
  for (const char letter : number) {
    const std::size_t index = kLetters.find(letter);
    for (int dot = 0; dot < 15 && index < kShapes.size(); ++dot) {
      if ((kShapes[index] >> (14 - dot) & 1) != 0)
        fill({corner.width + dot % 3 * kDot, corner.height + dot / 3 * kDot}, {kDot, kDot}, colour);
    }
    corner.width += kLetterWidth;
  }
}

}  // namespace impasto::train
