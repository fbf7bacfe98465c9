// A layer norm goes into the weights of the linear layer after it, all but the division by the deviation.
#pragma once

#include <span>
#include <string>

#include "graph/program.h"

namespace impasto::cuda {

/// For one output. Weights that add up to zero ignore a pixel's mean.
void absorb_norm(const FusedLayerNorm& norm, const Program& program, std::span<float> weights, float& bias);

/// What a packing's key needs, if it holds the biases and has absorbed the norm.
std::string folding_key(std::span<const float> bias, const std::optional<FusedLayerNorm>& norm,
                        const Program& program);

}  // namespace impasto::cuda
