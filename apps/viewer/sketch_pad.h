#pragma once

#include <deque>

#include "impasto/textures.h"

namespace impasto::viewer {

/// A white canvas for black lines. Points are in canvas pixels, and may lie outside it.
class SketchPad {
 public:
  struct Point {
    float x = 0;
    float y = 0;
  };

  static constexpr float kMaxBrush = 16;

  explicit SketchPad(Size size);

  void clear();
  /// Takes back the last stroke or clearing.
  void undo();

  /// A stroke is a quadratic B-spline, whose control points are those that it is given.
  void begin_stroke(Point point, bool erases);
  void extend_stroke(Point point);
  void end_stroke();

  /// Returns a copy of the canvas, as 8-bit RGB.
  Tensor pixels() const { return canvas_.converted(DataType::UInt8); }

  float brush = 1;  ///< The width of a line, in pixels.

 private:
  void remember();
  /// Draws an antialiased line from the pen, and moves the pen to its end.
  void line_to(Point end);

  Size size_;
  Tensor canvas_;
  std::deque<Tensor> history_;
  bool erases_ = false;
  Point pen_;
  Point control_;  ///< The last point that was given, which the pen has not reached yet.
};

}  // namespace impasto::viewer
