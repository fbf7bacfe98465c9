// Mixed precision: chooses which tensors are stored as fp16, and which steps fall back to fp32.

#pragma once

#include <set>

#include "graph/program.h"
#include "graph/target.h"

namespace impasto {

/// The labels of the nodes whose results overflow fp16.
using Fp32Nodes = std::set<std::string, std::less<>>;

/// Sets `Storage::needs_fp32` on the outputs of these nodes' steps.
void mark_fp32_storages(Program& program, const Fp32Nodes& nodes);

/// Returns the precision of one step: fp32 if any of its storages needs it, and else the program's
/// `precision`.
Precision precision_of(const Primitive& primitive, const Program& program, Precision precision);

/// Stores as fp16 the outputs of convolutions and GEMMs, what is computed from those, and what only
/// convolutions read. Reductions, norm scales and shifts, coordinates and indices, random numbers, scatters,
/// the results of fp32 steps, and the program's inputs and outputs keep their types. `fp32_norm_pixel_limit`
/// comes from `Target`.
void store_activations_as_fp16(Program& program, int fp32_norm_pixel_limit);

}  // namespace impasto
