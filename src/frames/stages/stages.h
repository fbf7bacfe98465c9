// The stages of an ordinary frame, in the order in which they run. What a stage refers to must outlive it.
#pragma once

#include <string>

#include "frames/placement.h"
#include "frames/stages/stage.h"

namespace impasto {

/// One use of a model in a frame.
struct ModelUse {
  bool is_linear() const { return options.linear.value_or(false); }

  const Graph& graph;
  const ModelSignature& signature;
  const FrameOptions& options;
  Placement placement;
  /// Stands before each of the model's names. It may be empty for one model of a frame, whose profile then
  /// shows the names of its file.
  std::string prefix;
  bool passes_alpha = false;  ///< Whether the frame's alpha bypasses the model, and joins its result.
  /// Whether the colours under transparent pixels are kept from the model: see image/alpha.h.
  bool fills_transparent = false;
};

/// Reads the planes of `count` frames. In float frames, NaN and infinity become black or white.
Stage decode_stage(int count);
/// Converts between sRGB and linear light.
Stage transfer_stage(bool to_linear);
/// Keeps `Frame::source` and `Frame::filled`. The frame has the model's transfer function already.
Stage source_stage(const ModelUse& use);
/// Feeds the model, runs it whole or in blended tiles, and reads its output as a picture.
Stage model_stage(const ModelUse& use);
/// Resizes the model's result, and restores what the model did not see: alpha, chroma and hidden colours.
/// With `may_defer_shade`, a shaded frame is left for `encode_stage` to resize.
Stage compose_stage(const ModelUse& use, Size size, bool may_defer_shade = false);
/// Applies saturation, hue, contrast and the LUT.
Stage grade_stage(const FrameOptions& options);
/// Writes the planes of the result.
Stage encode_stage();

/// Tells whether `grade_stage` would change anything.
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

/// Gives a number as the tensor of a parameter.
inline Tensor scalar_tensor(double value) { return Tensor::floats({}, {static_cast<float>(value)}); }

}  // namespace impasto
