// The state behind the public handle classes, for the engine's own layers and its tests.
#pragma once

#include <atomic>

#include "backends/registry.h"
#include "graph/graph.h"
#include "impasto/device.h"
#include "impasto/model.h"
#include "passes/lowering/lower.h"
#include "runtime/memory_pool.h"
#include "runtime/tiles/blended.h"

namespace impasto {

struct Model::State {
  Graph graph;
  ModelInfo info;
  FoldedConstants folded;
  /// The cache of packed weights, which is shared with the models that are derived from this one.
  std::shared_ptr<WeightCache> weights = std::make_shared<WeightCache>();
  /// A model with the same nodes but different weights, which a plan can interpolate with this model's.
  std::optional<Model> second_model;
  /// If set, a part of the graph runs in overlapping tiles, whose results are blended.
  std::optional<BlendedTiling> blended;
};

struct Device::State : OpenedBackend {
  /// Takes a buffer from the pool, or allocates one. If the allocation fails, it empties the pool and
  /// retries.
  std::shared_ptr<Buffer> take_buffer(std::size_t bytes) const;

  int threads = 1;
  bool is_automatic = false;                     ///< Whether "auto" chose it.
  std::atomic<bool> has_passed_gl_test = false;  ///< Whether pixels that it shared with OpenGL arrived whole.
  MemoryPool<Buffer> buffer_pool;
  /// Is held while work on device tensors is queued. Work then waits only for earlier work, so there are no
  /// cycles.
  std::mutex submit_mutex;
};

struct DeviceTensor::State {
  struct PendingRead {
    const CommandQueue* queue = nullptr;  ///< The queue of the read, or null for the caller's own work.
    Fence fence;
  };

  Location location() const { return {buffer.get(), 0}; }
  std::size_t bytes() const { return element_count(shape) * size_of(type); }
  /// Records a read. A queue runs in order, so only its latest read is kept.
  void add_reader(PendingRead reader);

  Device device;
  DataType type;
  Shape shape;
  std::shared_ptr<Buffer> buffer;
  /// Whether the memory is the caller's, and so may lack the alignment and the padding that kernels rely on.
  bool is_borrowed = false;
  // The device's `submit_mutex` guards these two fields.
  std::optional<Fence> writer;
  std::vector<PendingRead> readers;
};

/// Gives the engine access to the private members of the public classes.
struct Internals {
  using Events = std::vector<std::shared_ptr<const Event>>;

  /// Wraps a graph in a `Model`. Throws if the graph uses unsupported features.
  static Model make_model(Graph graph);
  static Model::State& state(const Model& model) { return *model.state_; }
  static Device::State& state(const Device& device) { return *device.state_; }
  static DeviceTensor::State& state(const DeviceTensor& tensor) { return *tensor.state_; }

  static Backend& backend(const Device& device) { return *device.state_->backend; }
  static CommandQueue& commands(const Queue& queue) { return *queue.commands_; }

  /// Returns the event that marks the end of the fence's work, or null for a default fence.
  static const std::shared_ptr<const Event>& end_of(const Fence& fence) { return fence.end_; }
  /// Returns the events whose failures the fence also reports. They are done no later than the fence.
  static const Events& checks_of(const Fence& fence) { return fence.checks_; }
  static Fence make_fence(std::shared_ptr<const Event> end, Events checks = {}) {
    Fence fence;
    fence.end_ = std::move(end);
    fence.checks_ = std::move(checks);
    return fence;
  }
  /// Adds a check that runs in every wait for the fence, after the work is done, and throws to report a
  /// failure.
  static void add_check(Fence& fence, std::function<void()> check);
};

/// Lowers the model to an unfused program for inputs of these shapes.
Program lower_model(const Model& model, std::span<const InputSpec> inputs, int planar_channel_limit = 0);

/// Lowers the model for shape inference only. The program lacks the values of its constants and cannot run.
/// It allocates no tensors, so it is the cheap way to find the output shapes, or whether the model accepts a
/// size.
Program outline_model(const Model& model, std::span<const InputSpec> inputs);

}  // namespace impasto
