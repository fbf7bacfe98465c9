// The tensors that the command line gives a model.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "commands.h"

namespace impasto::cli {

/// NAME=VALUE.
struct NamedText {
  std::string name;
  std::string value;
};

/// Both sides may hold "=", so it is the model's inputs that tell where the name ends.
NamedText parse_assignment(const std::string& text, const ModelInfo& model);

/// Completes the options with the values of `--set`.
Options options_for(const EngineOptions& engine, const ModelInfo& model);

/// The size that the model declares for its picture, with a default for each side that it leaves open.
Size declared_size(const ModelInfo& model);

/// The least size from `size` on that the graph takes without padding, or its only one.
Size size_taken(const FrameTraits& traits, Size size);

/// See `frame_traits`. If the model needs further pictures, such as a mask, black joins `given` for each.
FrameTraits find_traits(const Model& model, NamedTensors& given);

/// Black takes neither time nor memory until it is read, so a size can be planned, or refused, at once.
enum class Pictures : std::uint8_t { Black, Noise };

/// Inputs to plan and time with: pictures at `size`, and ones for the rest, unless `given`.
NamedTensors sample_inputs(const ModelInfo& model, Size size, const NamedTensors& given, Pictures pictures);

using Planner = std::function<PlanInfo(const NamedTensors& inputs)>;

/// Plans for `sample_inputs`. If the model refuses those, its further inputs whose channels are open may be
/// recurrent state. They then join `given` as the single zeros that such state starts from.
PlanInfo plan_samples(const Planner& plan, const ModelInfo& model, Size size, NamedTensors& given);

/// An 8-bit RGB frame of noise.
Tensor sample_frame(const Device& device, Size size);

}  // namespace impasto::cli
