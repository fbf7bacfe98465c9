#pragma once

#include "runtime/runner.h"

namespace impasto::tiles {

/// Returns a runner for a model that has a `BlendedTiling`. Its three stages share the arena: the nodes
/// before the tiles, one plan that runs on each tile in turn, and the nodes after the tiles. Throws
/// `DoesNotFit` only if a tile is too large.
std::unique_ptr<Runner> make_blended_runner(const Model& model, std::span<const InputSpec> inputs,
                                            const RunnerContext& context);

}  // namespace impasto::tiles
