// A model's name on the command line is a file or, where there is no such file, a bundled model.
#pragma once

#include <string>

#include "impasto/effects.h"

namespace impasto::cli {

Model load_model(const std::string& name);
/// Describes even a model that `load_model` refuses as unsupported.
ModelInfo inspect_model(const std::string& name);
/// For a bundled model, those that it was trained with.
EffectSettings usual_settings(const std::string& name);
/// Whether it is a bundled model that was trained on edges.
bool paints_from_edges(const std::string& name);
/// See `convert_model`.
void save_model(const std::string& name, const std::filesystem::path& file, const FrameOptions& options);

}  // namespace impasto::cli
