// A fold reduces a whole image to a few numbers, as the statistics of an instance norm do. Each tile adds its
// share to running totals, and what depends on those has to wait for a later pass over the tiles.
#pragma once

#include "graph/program.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// Whether it gives fewer numbers than go into each of them, or one for each channel of a map.
bool is_fold(const Primitive& primitive);

/// Appends `fold` with totals of this type as its outputs, and then the steps that lead from those to its
/// results.
void append_with_totals(Program& program, Step fold, DataType total_type);
double initial_total(const Primitive& fold);

/// The view whose positions are dealt out among the tiles, along the axes that the fold reduces.
const View& domain_of(const Primitive& fold);
bool reduces(const Primitive& fold, int axis);
/// The fold of a part of the domain.
Primitive part_of(const Primitive& fold, const Box& part);

/// Appends `part`, which is the fraction `share` of its fold and whose outputs are the totals so far.
/// Gives the new totals.
std::vector<View> append_share(Program& tile, Step part, double share);

}  // namespace impasto::tiles
