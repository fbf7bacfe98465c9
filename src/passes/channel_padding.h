#pragma once

#include "graph/program.h"
#include "graph/target.h"

namespace impasto {

/// Pads runs of channels to whole vectors of `alignment`, so that attention's heads of 30 become aligned ones
/// of 32, and a gate's halves of 127 ones of 128. A depthwise layer's channels are a run too. The layers that
/// write them gain outputs with zero weights, those that read them gain such inputs, and the per-channel
/// steps in between carry the padding along. Runs that reach any other step stay as they are.
void pad_channels(Program& program, const Target& target, Precision precision, int alignment);

}  // namespace impasto
