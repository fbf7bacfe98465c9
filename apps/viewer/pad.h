#pragma once

#include "impasto/textures.h"

namespace impasto::viewer {

/// A white canvas for black lines of one pixel. Places are in its pixels, and may lie outside.
class Pad {
 public:
  struct Place {
    float x = 0;
    float y = 0;
  };

  explicit Pad(Size size);

  void clear();
  void draw(Place from, Place to) { stroke(from, to, 1, 0); }
  void erase(Place from, Place to);

  /// A copy, as 8-bit RGB.
  Tensor pixels() const { return canvas_.converted(DataType::UInt8); }

 private:
  /// With a square of this side.
  void stroke(Place from, Place to, float side, std::uint8_t level);

  Size size_;
  Tensor canvas_;
};

}  // namespace impasto::viewer
