// Reads the IDX files of MNIST and similar data sets.
#pragma once

#include <filesystem>

#include "impasto/tensor.h"

namespace impasto::train {

/// Reads an IDX file of unsigned bytes, gzipped or not. Memory is allocated as data arrives, so a false
/// header cannot exhaust it.
Tensor read_idx(const std::filesystem::path& file);

}  // namespace impasto::train
