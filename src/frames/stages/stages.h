// The stages of a frame without effects, in the order in which they run. Whatever a stage refers to must
// outlive it.
#pragma once

#include <string>

#include "frames/fit_strategy.h"
#include "frames/stages/stage.h"

namespace impasto {

/// One invocation of a model in a frame's graph.
struct ModelUse {
  bool is_linear() const { return options.linear.value_or(false); }

  const Graph& graph;
  const ModelSignature& signature;
  const FrameOptions& options;
  FitStrategy strategy;
  /// The prefix for the model's value and node names. It may be empty for one model per frame, whose profile
  /// then shows the names from its file.
  std::string prefix;
  bool passes_alpha = false;  ///< Whether the frame's alpha bypasses the model and is attached to its result.
  /// Whether alpha bleeding is applied before the model: see image/alpha.h.
  bool bleeds_colours = false;
};

/// Reads the planes of `count` frames. In float frames, NaN and infinity become black or white.
Stage decode_stage(int count);
/// Converts between sRGB and linear light.
Stage transfer_stage(bool to_linear);
/// Saves `Frame::source` and `Frame::filled`. The frame must already be in the model's transfer function.
Stage source_stage(const ModelUse& use);
/// Preprocesses the model's inputs, runs it untiled or in blended tiles, and converts its output to an image.
Stage model_stage(const ModelUse& use);
/// Resizes the model's result, and restores what bypassed the model: alpha, chroma and the colours under
/// transparent pixels. With `may_defer_shade`, a shaded frame is left for `encode_stage` to resize.
Stage compose_stage(const ModelUse& use, Size size, bool may_defer_shade = false);
/// Cuts off one model's overshoot, so that the next sees a picture like those that it was trained on.
Stage clamp_stage();
/// Applies saturation, hue, contrast and the LUT.
Stage grade_stage(const FrameOptions& options);
/// Fills the columns of the result that the picture leaves free on its left with the frame as it came.
Stage compare_stage();
/// Writes the planes of the result.
Stage encode_stage();

/// Returns whether `grade_stage` would change anything.
bool has_grading(const FrameOptions& options, const LiveParameters& live);

// These are the keys of the live parameters.
constexpr const char* kSaturationKey = "saturation";
constexpr const char* kHueKey = "hue";
constexpr const char* kContrastKey = "contrast";
inline std::string input_key(const std::string& prefix, const std::string& input) {
  return prefix + "input/" + input;
}
inline std::string channel_key(const std::string& prefix, std::int64_t channel) {
  return prefix + "channel/" + std::to_string(channel);
}

/// Returns a number as a float32 scalar, for use as a parameter.
inline Tensor scalar_tensor(double value) { return Tensor::floats({}, {static_cast<float>(value)}); }

}  // namespace impasto
