#pragma once

#include <string_view>
#include <vector>

#include "graph/program_builder.h"

namespace impasto::lowering {

/// Lowers NumPy's `einsum` to GEMMs, contracting the operands from left to right.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace impasto::lowering
