// What lies behind the public handles, for the engine's own layers and its tests.
#pragma once

#include "backends/backend.h"
#include "graph/graph.h"
#include "impasto/device.h"
#include "impasto/model.h"
#include "passes/lowering/lower.h"

namespace impasto {

struct Model::State {
  Graph graph;
  ModelInfo info;
  FoldedConstants folded;
  /// Shared with the models that are built around this one.
  std::shared_ptr<WeightCache> weights = std::make_shared<WeightCache>();
};

struct Internals {
  /// Refuses a graph that needs anything unsupported.
  static Model make_model(Graph graph);
  static Model::State& state(const Model& model) { return *model.state_; }

  static Backend& backend(const Device& device) { return *device.backend_; }
  static CommandQueue& commands(const Queue& queue) { return *queue.commands_; }

  static Fence make_fence(std::shared_ptr<Signal> signal) {
    Fence fence;
    fence.signal_ = std::move(signal);
    return fence;
  }
};

/// The program for inputs of these shapes, before fusion. It takes no memory for the tensors, so it is the
/// way to learn the shapes of the outputs, or whether the model takes a size at all.
Program lower_model(const Model& model, std::span<const InputSpec> inputs, int planar_channel_limit = 0);

}  // namespace impasto
