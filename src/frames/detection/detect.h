// Finds what a model's numbers mean, where neither its metadata nor an option says. All of it depends on the
// model alone. docs/frames.md lists the evidence.
#pragma once

#include <optional>

#include "frames/signature/signature.h"

namespace impasto {

/// Gives the anatomy with its conventions, and with the meanings that only a trial run shows. Trials run on
/// the CPU, and costly ones on `device`.
ModelSignature detect_signature(const Model& model, const FrameOptions& options,
                                const std::optional<Device>& device = {});

}  // namespace impasto
