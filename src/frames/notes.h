#pragma once

#include <optional>
#include <vector>

#include "frames/stages/stages.h"

namespace impasto {

/// For people: the ranges that the model takes and gives, and how they are known.
std::string explain_values(const ModelSignature& signature, const FrameOptions& options);

/// What the user should know of how such frames reach the model, and of how its result is read.
std::vector<Note> explain(const ModelInfo& model, const ModelSignature& signature,
                          const FrameOptions& options, const Formats& formats, const Placement& placement);

}  // namespace impasto
