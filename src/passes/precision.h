#pragma once

#include "graph/program.h"

namespace impasto {

/// Stores as float16 what convolutions and matrix products write, what is computed from that, and what only
/// convolutions read. Sums over a map, norm factors, positions, random numbers, scatters and the program's
/// inputs and outputs keep their types. `exact_map_limit` is that of `Target`.
void store_activations_as_halves(Program& program, int exact_map_limit);

}  // namespace impasto
