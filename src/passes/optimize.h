#pragma once

#include "passes/precision.h"

namespace impasto {

/// Makes a lowered program ready for a back end: fuses what the target accepts (if `fuse`), turns the
/// remaining concatenations into copies, and chooses the types that tensors are stored in.
void optimize(Program& program, const Target& target, Precision precision, bool fuse,
              const WideNodes& wide = {});

}  // namespace impasto
