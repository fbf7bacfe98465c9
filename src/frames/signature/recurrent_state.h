// Finds the state inputs of a recurrent model, which take the previous frame's state outputs. ONNX does not
// record which input and output form a pair, so they are matched by name and shape.
#pragma once

#include <span>
#include <vector>

#include "impasto/textures.h"

namespace impasto {

/// A state input, and the name of the output that feeds it in the next frame.
struct RecurrentState {
  TensorInfo input;
  std::string output;

  /// Returns the shape of the initial state, which is all zeros. A dynamic height or width is the frame's
  /// times `scale`, or 1 if `scale` is 0.
  Shape initial_shape(Size picture, double scale) const;
};

/// The ratios of the state's size to the frame's that are tried in turn. 0 comes first, since most graphs
/// broadcast a single zero to the state's size.
constexpr double kStateScales[] = {0, 1, 0.5, 0.25, 0.125, 0.0625, 2, 3, 4};

/// Returns whether a name suggests recurrent state, as "state", "prev_frame" and "r1i" do.
bool has_recurrent_name(const std::string& name);

/// Pairs state inputs with outputs. `inputs` must exclude the main image input and those that the user has
/// set.
std::vector<RecurrentState> find_recurrent_states(std::span<const TensorInfo> inputs,
                                                  std::span<const TensorInfo> outputs);

}  // namespace impasto
