// NumPy's file format for one array.
#pragma once

#include <filesystem>

#include "impasto/tensor.h"

namespace impasto {

/// Reads any version of the format, in either byte order and either order of axes.
Tensor read_npy(const std::filesystem::path& file);

/// The file appears whole or not at all.
void write_npy(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace impasto
