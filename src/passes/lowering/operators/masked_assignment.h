#pragma once

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// Matches the `ScatterND` that exporters write for `x[mask] = f(y[mask], ...)` with an element-wise `f`, and
/// lowers it as `Where(mask, f(y, ...), x)`, whose shapes do not depend on the mask.
std::optional<Value> masked_assignment(const Call& scatter);

}  // namespace impasto::lowering
