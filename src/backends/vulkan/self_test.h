#pragma once

#include <optional>

#include "backends/backend.h"

namespace impasto::vulkan {

/// Runs a convolution, a GEMM and attention in fp16, and compares each with the reference back end. Returns
/// what went wrong, if anything did. Drivers have shipped with matrices that give wrong numbers and no error.
std::optional<std::string> run_self_test(Backend& backend);

}  // namespace impasto::vulkan
