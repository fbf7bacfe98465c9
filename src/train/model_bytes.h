#pragma once

#include <filesystem>

#include "impasto/model.h"

namespace impasto::train {

bool has_pict_ending(const std::filesystem::path& file);

/// Serialises the model as `write_model` does for a file of this name.
std::string model_bytes(const std::filesystem::path& file, const Model& model);

}  // namespace impasto::train
