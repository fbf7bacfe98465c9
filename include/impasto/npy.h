// Reads and writes .npy, NumPy's file format for one array.
#pragma once

#include <filesystem>

#include "impasto/tensor.h"

namespace impasto {

/// Reads any version of the format, in either byte order and in C or Fortran order.
Tensor read_npy(const std::filesystem::path& file);

/// Writes `tensor` atomically: the file appears complete or not at all.
void write_npy(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace impasto
