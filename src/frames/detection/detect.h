// Detects a model's normalisation and output kind, where neither its metadata nor an option specifies them.
// The result depends only on the model, never on a frame. docs/frames.md lists the heuristics.
#pragma once

#include <optional>

#include "frames/signature/signature.h"

namespace impasto {

/// Returns the signature from `infer_signature`, completed with the normalisations and with the channel roles
/// that only a trial run reveals. Trials run on the CPU, except that costly ones run on `device`.
ModelSignature detect_signature(const Model& model, const FrameOptions& options,
                                const std::optional<Device>& device = {});

}  // namespace impasto
