// Static heuristics on a model's weights and topology, which need no trial run.
#pragma once

#include <string>

#include "frames/detection/graph_index.h"
#include "graph/program.h"

namespace impasto::detection {

/// Returns whether the first layers' weights look like a random initialisation, by a chi-squared test on the
/// energies of their rows. The output of such a network is no evidence of its normalisation.
bool looks_untrained(const GraphIndex& index);

/// Returns whether a skip connection leads from the input to the output past all weights, as in residual
/// learning.
bool has_global_skip(const GraphIndex& index, const std::string& input, const std::string& output);

/// Returns whether the last layers have larger constants than an output near 0..1 would need.
bool ends_with_large_constants(const GraphIndex& index, const std::string& output);

/// Returns whether an image whose shorter side is `side` is downsampled to a latent of a few pixels, as in
/// generators and face restoration models. Denoisers downsample by at most 16.
bool has_bottleneck(const Program& lowered, std::int64_t side);

}  // namespace impasto::detection
