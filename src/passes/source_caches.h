#pragma once

#include "graph/program.h"
#include "graph/target.h"

namespace impasto {

/// Gives a `SourceCache` to the convolutions of each dense block, in which a layer reads the sources of the
/// one before and more. Any layer gets one that the layer before it can fill, as its `ResultCache`. This must
/// be the last pass, since each cache has several writers.
void add_source_caches(Program& program, const Target& target, Precision precision);

}  // namespace impasto
