// The file that a run resumes from. See docs/training.md.
#pragma once

#include <filesystem>

#include "train/descent.h"

namespace impasto::train {

struct Checkpoint {
  std::string note;
  Tally tally;
  std::vector<Losses> losses;
  std::array<NamedTensors, 3>
      sheets;  ///< The weights and their two moments, all of the same names and shapes.
};

void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint);
/// Refuses one that is damaged, of a later version, or not for these weights.
Checkpoint read_checkpoint(const std::filesystem::path& file, const NamedTensors& weights);

}  // namespace impasto::train
