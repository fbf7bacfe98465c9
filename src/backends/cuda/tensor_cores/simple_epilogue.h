#pragma once

#include <optional>

#include "passes/simple_epilogue.h"

namespace impasto::cuda {

/// Returns the epilogue as a simple one, if it is one and if the output and the residuals can be accessed in
/// vectors of `run` channels.
std::optional<SimpleEpilogue> as_simple_epilogue(const Convolution& conv, int run);

/// Returns whether the epilogue loses no more than a few roundings in the fp16 interpreter
/// (device/fp16_interpreter.cuh), and whether its operands and its output suit that interpreter.
bool runs_in_fp16(const Convolution& conv, int run);

}  // namespace impasto::cuda
