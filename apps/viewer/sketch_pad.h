#pragma once

#include "impasto/textures.h"

namespace impasto::viewer {

/// A white canvas for black lines that are one pixel wide. Points are in canvas pixels, and may lie outside
/// it.
class SketchPad {
 public:
  struct Point {
    float x = 0;
    float y = 0;
  };

  explicit SketchPad(Size size);

  void clear();
  void draw(Point from, Point to) { stroke(from, to, 1, 0); }
  void erase(Point from, Point to);

  /// Returns a copy of the canvas, as 8-bit RGB.
  Tensor pixels() const { return canvas_.converted(DataType::UInt8); }

 private:
  /// Draws a line of grey `level` with a square brush that is `side` pixels wide.
  void stroke(Point from, Point to, float side, std::uint8_t level);

  Size size_;
  Tensor canvas_;
};

}  // namespace impasto::viewer
