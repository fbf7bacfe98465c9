// Turns Resize's interpolation modes and coordinate transforms into a filter table for one axis.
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
  /// The rounding of `Nearest`. `ByDirection` is the rule before opset 11: down when upsampling, and up when
  /// downsampling.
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
  float length = 1;  ///< The value of `output` before rounding.
  /// The region of interest, as fractions of the axis. Only `Crop` uses it.
  float start = 0;
  float end = 1;

  bool is_unchanged() const { return input == output && scale == 1 && start == 0 && end == 1; }
};

/// Returns the input coordinate of output `index`. It is computed in float32, so that `Nearest` breaks ties
/// as other engines do.
float source_position(ResizeRule::Coordinates rule, const ResizedAxis& axis, std::int64_t index);

Resample::Axis resize_table(const ResizeRule& rule, const ResizedAxis& axis);

}  // namespace impasto::lowering
