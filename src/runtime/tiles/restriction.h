#pragma once

#include "graph/primitives.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// The primitive that writes only `region` of the output, and reads only what that needs. Its views still
/// look into the same storages. It writes more where it has to, or where fusion would not know it again
/// otherwise. `primitive` is as lowering gives it.
Primitive restricted(const Primitive& primitive, Box region);

}  // namespace impasto::tiles
