// The part of the Muon optimiser (Jordan et al., 2024) that is a program: it orthogonalises each matrix's
// momentum, so that a step moves equally far along all its singular directions.
#pragma once

#include <optional>
#include <span>

#include "graph/program.h"

namespace impasto::train {

/// Returns the shape of the matrix as which Muon updates a weight: the first axis by all others. Returns
/// nullopt for a vector, which Adam updates.
std::optional<Shape> muon_matrix(const Shape& weight);

/// Builds the program whose inputs are the matrices' momenta, and whose outputs are their updates for a
/// learning rate of 1.
Program orthogonalization(std::span<const Shape> matrices, int planar_channel_limit);

}  // namespace impasto::train
