// Puts a model between ordinary nodes that lead from a frame and to a frame, so that the conversions run on
// the device, and fuse with the network's first and last layers.
#pragma once

#include "frames/anatomy.h"
#include "graph/graph.h"

namespace impasto {

constexpr std::string_view kFrameInput = "impasto.frames/frame";

struct Wrapped {
  /// Its outputs are the frame, and the mean of the model's result: one float32 that is finite only if all of
  /// that result is.
  Graph graph;
  NamedTensors extra_frames;  ///< The graph's inputs beside `kFrameInput`.
};

Wrapped wrap_model(const Graph& model, const Anatomy& anatomy, const FrameOptions& options,
                   const FrameFormat& format, const Fit& fit);

/// The range in which the model is fed.
ValueRange input_range(const Port& input, const FrameOptions& options);
/// What the model gives for black and for white, as the mean over its colours.
ValueRange result_range(const Anatomy& anatomy, const FrameOptions& options);

}  // namespace impasto
