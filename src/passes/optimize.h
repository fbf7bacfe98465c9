#pragma once

#include "passes/precision.h"

namespace impasto {

/// Optimises a lowered program for a back end: fuses what the target accepts (if `fuse`), expands the
/// remaining concatenations into copies, and chooses the storage type of each tensor.
void optimize(Program& program, const Target& target, Precision precision, bool fuse,
              const Fp32Nodes& fp32_nodes = {});

}  // namespace impasto
