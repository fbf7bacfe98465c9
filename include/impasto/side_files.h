// Lists the external files that a model or a mesh refers to, so that a program can avoid overwriting its
// inputs.
#pragma once

#include <filesystem>
#include <vector>

#include "impasto/error.h"

namespace impasto {

/// Returns the files that hold an ONNX model's external data. A model in another format has none.
std::vector<std::filesystem::path> side_files_of_model(const std::filesystem::path& file);

/// Returns the external buffers and textures of a glTF file. A mesh in another format has none. This function
/// is in the library `impasto_scenes`.
std::vector<std::filesystem::path> side_files_of_mesh(const std::filesystem::path& file);

}  // namespace impasto
