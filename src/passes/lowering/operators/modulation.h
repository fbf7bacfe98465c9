#pragma once

#include <optional>
#include <vector>

#include "graph/program_builder.h"

namespace impasto::lowering {

/// The weights of StyleGAN2's modulated convolution: constants, times a scale for each input channel and one
/// for each output channel. Those scales can be applied to the activations instead.
struct ModulatedWeights {
  Value constant;
  std::vector<Value> input_factors;  ///< The scales in both lists are vectors.
  std::vector<Value> output_factors;
};

/// Matches `ModulatedWeights` in the computed weights of one group, which are [1, output, input, taps...].
std::optional<ModulatedWeights> as_modulated(const Value& weights);

}  // namespace impasto::lowering
