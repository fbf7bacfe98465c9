#pragma once

#include <array>
#include <string_view>

#include "impasto/textures.h"

namespace impasto::train {

/// An RGB picture that starts white. What falls outside is dropped.
class Canvas {
 public:
  using Colour = std::array<std::uint8_t, 3>;
  static constexpr int kLetterWidth = 8;
  static constexpr int kLetterHeight = 10;

  explicit Canvas(Size size);

  void fill(Size corner, Size size, Colour colour);
  /// A grey or RGB picture, with its pixels repeated to `size`.
  void paste(const Tensor& picture, Size corner, Size size);
  /// Of digits, points, signs and "e".
  void write(std::string_view number, Size corner, Colour colour);

  const Tensor& pixels() const { return pixels_; }

 private:
  Tensor pixels_;
};

}  // namespace impasto::train
