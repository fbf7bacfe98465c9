// The inputs of a recurrent model, which take what its outputs gave for the frame before. ONNX does not say
// which belong together, so names and shapes have to.
#pragma once

#include <span>
#include <vector>

#include "impasto/textures.h"

namespace impasto {

struct Recurrence {
  TensorInfo input;
  std::string output;

  /// Of the zeros that it starts from. Open rows and columns are the picture's times `scale`, or 1 if that is
  /// 0.
  Shape first_shape(Size picture, double scale) const;
};

/// Most graphs expand a single zero to the state's size. The others are tried with these in turn.
constexpr double kStateScales[] = {0, 1, 0.5, 0.25, 0.125, 0.0625, 2, 3, 4};

/// Whether its name is like "state", "prev_frame" or "r1i".
bool sounds_recurrent(const std::string& name);

/// `inputs` are those that take neither the picture nor a value of the user's.
std::vector<Recurrence> find_recurrences(std::span<const TensorInfo> inputs,
                                         std::span<const TensorInfo> outputs);

}  // namespace impasto
