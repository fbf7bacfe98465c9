#pragma once

#include <optional>
#include <vector>

#include "graph/program_builder.h"

namespace impasto::lowering {

/// Weights as StyleGAN2 computes them: constants, times a factor for each input and one for each output.
/// Those factors can scale the images instead.
struct ModulatedWeights {
  Value constant;
  std::vector<Value> input_factors;  ///< These two are of one axis.
  std::vector<Value> output_factors;
};

/// Recognises that form in computed weights of one group, which are [1, output, input, taps...].
std::optional<ModulatedWeights> as_modulated(const Value& weights);

}  // namespace impasto::lowering
