#pragma once

#include <array>
#include <string_view>

#include "impasto/textures.h"

namespace impasto::train {

/// An RGB picture to draw on, which starts white. Drawing is clipped to its bounds.
class Canvas {
 public:
  using Colour = std::array<std::uint8_t, 3>;
  static constexpr int kLetterWidth = 8;
  static constexpr int kLetterHeight = 10;

  explicit Canvas(Size size);

  void fill(Size corner, Size size, Colour colour);
  /// Draws a grey or RGB picture, scaled to `size` by nearest-neighbour sampling.
  void paste(const Tensor& picture, Size corner, Size size);
  /// Draws a number. The font has only digits, the decimal point, signs and "e".
  void write(std::string_view number, Size corner, Colour colour);

  const Tensor& pixels() const { return pixels_; }

 private:
  Tensor pixels_;
};

}  // namespace impasto::train
