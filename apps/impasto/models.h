// Helpers for models that are named on the command line. A name is a file or, if there is no such file, a
// bundled model.
#pragma once

#include <string>

#include "impasto/bundled.h"
#include "impasto/frames.h"

namespace impasto::cli {

/// Returns a model's description, even if `load_model` rejects the model as unsupported.
ModelInfo inspect_model(const std::string& name);
/// Returns whether the model's metadata says that it was trained on edge maps.
bool is_trained_on_edges(const Model& model);
/// Calls `convert_model` on a file or a bundled model.
void save_model(const std::string& name, const std::filesystem::path& file, const FrameOptions& options);

}  // namespace impasto::cli
