#pragma once

#include <set>

#include "graph/program.h"
#include "graph/target.h"

namespace impasto {

/// The labels of the nodes whose results are too large for float16.
using WideNodes = std::set<std::string, std::less<>>;

/// Sets `Storage::is_wide` for what their steps write.
void mark_wide_storages(Program& program, const WideNodes& nodes);

/// The precision of one step in a program whose own is `precision`.
Precision precision_of(const Primitive& primitive, const Program& program, Precision precision);

/// Stores as float16 what convolutions and matrix products write, what is computed from that, and what only
/// convolutions read. Sums over a map, norm factors, positions, random numbers, scatters, the results of
/// steps in fp32 and the program's inputs and outputs keep their types. `exact_map_limit` is that of
/// `Target`.
void store_activations_as_fp16(Program& program, int exact_map_limit);

}  // namespace impasto
