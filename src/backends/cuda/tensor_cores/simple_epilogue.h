#pragma once

#include <optional>

#include "passes/simple_epilogue.h"

namespace impasto::cuda {

/// Gives nothing unless the epilogue is a simple one, and the output and residuals can be moved in vectors of
/// `run` channels.
std::optional<SimpleEpilogue> as_simple_epilogue(const Convolution& conv, int run);

/// Tells whether the epilogue loses no more than a few roundings when it is interpreted on pairs of halves,
/// and whether its operands and output suit that: see device/half_chain.cuh.
bool runs_in_halves(const Convolution& conv, int run);

}  // namespace impasto::cuda
