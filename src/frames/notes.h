#pragma once

#include <optional>
#include <vector>

#include "frames/stages/stages.h"

namespace impasto {

/// Returns a human-readable description of the model's input and output ranges, and of how they were
/// determined.
std::string explain_values(const ModelSignature& signature, const FrameOptions& options);

/// Returns the notes that tell the user how frames of these formats are preprocessed, and how the model's
/// output is interpreted.
std::vector<Note> explain(const ModelInfo& model, const ModelSignature& signature,
                          const FrameOptions& options, const FrameFormats& formats,
                          const FitStrategy& strategy);

}  // namespace impasto
