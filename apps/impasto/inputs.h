// Builds a model's input tensors: those that the command line names, and synthetic ones for planning and
// timing.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "commands.h"

namespace impasto::cli {

/// A NAME=VALUE argument, split into an input's name and the text of its value.
struct InputAssignment {
  std::string name;
  std::string value;
};

/// Splits NAME=VALUE after the longest input name that matches, since both sides may contain "=".
InputAssignment parse_assignment(const std::string& text, const ModelInfo& model);

/// Returns the engine's options with the values of `--set` applied.
Options options_for(const EngineOptions& engine, const ModelInfo& model);

/// Returns the picture size that the model declares, with 512 for each dynamic side.
Size declared_size(const ModelInfo& model);

/// Rounds `size` up to one that the graph accepts without padding. For a fixed-size graph, it returns that
/// size.
Size supported_size(const FrameTraits& traits, Size size);

/// Calls `frame_traits`. If the model needs more picture inputs, such as a mask, it adds a black one to
/// `given` for each.
FrameTraits find_traits(const Model& model, NamedTensors& given);

/// The content of synthetic pictures. Black costs neither time nor memory until it is read, so a huge size
/// can be planned or rejected at once.
enum class PictureFill : std::uint8_t { Black, Noise };

/// Returns inputs for planning and timing. Those that are not in `given` are pictures of `size`, or else
/// filled with ones.
NamedTensors sample_inputs(const ModelInfo& model, Size size, const NamedTensors& given, PictureFill fill);

using Planner = std::function<PlanInfo(const NamedTensors& inputs)>;

/// Plans for `sample_inputs`. If that fails, it retries with the fully dynamic extra inputs as recurrent
/// state, each a single zero, and on success adds them to `given`.
PlanInfo plan_samples(const Planner& plan, const ModelInfo& model, Size size, NamedTensors& given);

/// Returns an 8-bit RGB frame of noise, in the host memory that `device` copies fastest.
Tensor sample_frame(const Device& device, Size size);

}  // namespace impasto::cli
