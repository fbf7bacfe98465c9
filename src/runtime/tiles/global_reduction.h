// A global reduction reduces a whole image to a few numbers, as instance norm statistics and global pooling
// do. Each tile adds its partial result to accumulators, and the steps that depend on those wait for a later
// pass over the tiles.
#pragma once

#include "graph/program.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// Returns whether `primitive` is a global reduction: it has fewer results than inputs per result, or one
/// result for each channel of a feature map.
bool is_global_reduction(const Primitive& primitive);

/// Appends `reduction` with accumulators of `accumulator_type` as its outputs, and then the steps that
/// compute its original results from them.
void append_with_accumulators(Program& program, Step reduction, DataType accumulator_type);
/// Returns the initial value of the reduction's accumulators.
double reduction_identity(const Primitive& reduction);

/// Returns the reduction's domain: the input view that is split among the tiles, along the reduced axes.
const View& domain_of(const Primitive& reduction);
/// Returns whether `axis` of the domain is reduced.
bool reduces(const Primitive& reduction, int axis);
/// Returns the reduction of only the box `part` of the domain.
Primitive partial_reduction(const Primitive& reduction, const Box& part);

/// Appends the partial reduction `part`, which covers `fraction` of the domain and whose outputs are the
/// accumulators so far. Returns the updated accumulators.
std::vector<View> append_partial_reduction(Program& tile, Step part, double fraction);

}  // namespace impasto::tiles
