#pragma once

#include "graph/program.h"
#include "graph/target.h"

namespace impasto {

/// Pads the heads of attention to whole vectors of `alignment` channels, so that heads of 30 become aligned
/// ones of 32. The layers that write them gain outputs with zero weights, those that read them gain such
/// inputs, and the per-channel steps in between carry the padding along. Heads that reach any other step stay
/// as they are.
void pad_heads(Program& program, const Target& target, Precision precision, int alignment);

}  // namespace impasto
