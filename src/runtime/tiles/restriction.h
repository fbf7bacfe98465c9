// Bounds inference for one primitive: from a region of its output to the regions of its inputs, halos
// included.
#pragma once

#include "graph/primitives.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// Returns a primitive that writes only `region` of the output, and reads only what that needs. Its views
/// still refer to the original storages. It writes a larger region where it must, or where fusion would
/// otherwise no longer match it. `primitive` must be lowered but not yet fused.
Primitive restricted(const Primitive& primitive, Box region);

}  // namespace impasto::tiles
