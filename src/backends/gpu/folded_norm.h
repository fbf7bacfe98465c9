// Folds a layer norm into the weights of the linear layer after it. Only the division by the standard
// deviation remains.
#pragma once

#include <span>
#include <string>

#include "graph/program.h"

namespace impasto {

/// Folds the norm into the weights and the bias of one output channel. Centring needs no work at run time,
/// since weights that sum to zero ignore a pixel's mean.
void fold_norm(const FusedLayerNorm& norm, const Program& program, std::span<float> weights, float& bias);

/// Returns the part of a weight cache key that identifies the biases and the folded norm.
std::string folding_key(std::span<const float> bias, const std::optional<FusedLayerNorm>& norm,
                        const Program& program);

}  // namespace impasto
