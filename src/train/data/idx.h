// The IDX files of MNIST and its relatives.
#pragma once

#include <filesystem>

#include "impasto/tensor.h"

namespace impasto::train {

/// Of bytes, gzipped or not. It takes memory only for data that is really there.
Tensor read_idx(const std::filesystem::path& file);

}  // namespace impasto::train
