// The start of a training checkpoint, which holds the model as it was at that step. The rest of the file is
// in train/checkpoint.cpp, and docs/training.md specifies the format.
#pragma once

#include <array>
#include <span>

#include "graph/graph.h"

namespace impasto {

struct CheckpointPreamble {
  static constexpr std::uint32_t kLatestVersion = 2;

  /// Throws if the signature is wrong or the version is too new.
  void check() const;
  /// Returns whether a uint64 length and an ONNX model of that length follow the preamble.
  bool has_model() const { return version >= 2; }

  std::array<char, 8> signature{'I', 'M', 'P', 'A', 'S', 'T', 'O', 'C'};
  std::uint32_t version = kLatestVersion;
  std::uint32_t header_bytes = 0;
};

bool looks_like_checkpoint(std::span<const std::byte> start);
Graph parse_checkpoint(std::span<const std::byte> file);

}  // namespace impasto
