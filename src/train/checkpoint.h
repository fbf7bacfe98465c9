// Reads and writes training checkpoints. docs/training.md specifies the format.
#pragma once

#include <filesystem>

#include "train/optimizer_step.h"

namespace impasto::train {

struct Checkpoint {
  std::string note;
  StepState step_state;
  std::vector<Losses> losses;
  /// The weights, the first moments and the second moments, all with the same names and shapes.
  std::array<NamedTensors, 3> slots;
};

/// `onnx` is the model with the checkpoint's weights, by which the file runs as a model. It may be empty.
void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint, std::string_view onnx);
/// Throws if the checkpoint is damaged, has a later version, or does not match the shapes of `weights`.
Checkpoint read_checkpoint(const std::filesystem::path& file, const NamedTensors& weights);
std::string read_checkpoint_note(const std::filesystem::path& file);

}  // namespace impasto::train
