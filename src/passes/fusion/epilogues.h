#pragma once

#include "graph/primitives.h"

namespace impasto {

/// Fuses a step that broadcasts the convolution's only channel over the channels of other images, as spatial
/// attention does. The convolution then computes that channel once for each of theirs.
std::optional<Convolution> with_broadcast_consumer(Convolution conv, Elementwise map);

}  // namespace impasto
