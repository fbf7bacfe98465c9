// Resize's modes and coordinate rules, worked out for one axis as a table of positions and weights.
#pragma once

#include <vector>

#include "graph/primitives.h"

namespace impasto::lowering {

struct ResizeRule {
  enum class Kernel : std::uint8_t { Nearest, Linear, Cubic };
  enum class Coordinates : std::uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixel,
    Crop
  };
  /// `ByDirection` is the rule before opset 11: down when enlarging, and up when shrinking.
  enum class Rounding : std::uint8_t { HalfDown, HalfUp, Down, Up, ByDirection };

  Kernel kernel = Kernel::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  float cubic_a = -0.75F;
  bool excludes_outside = false;
  bool antialias = false;
};

struct ResizedAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  float scale = 1;
  float length = 1;  ///< `output` before it was rounded.
  /// The part that is resized, as fractions of the axis. Only for `Crop`.
  float start = 0;
  float end = 1;

  bool is_unchanged() const { return input == output && scale == 1 && start == 0 && end == 1; }
};

/// Where output `index` lies in the input, in float32: that is how other engines break the ties of `Nearest`.
float source_position(ResizeRule::Coordinates rule, const ResizedAxis& axis, std::int64_t index);

Resample::Axis resize_table(const ResizeRule& rule, const ResizedAxis& axis);

}  // namespace impasto::lowering
