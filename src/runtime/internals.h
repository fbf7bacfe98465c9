// What lies behind the public handles, for the engine's own layers and its tests.
#pragma once

#include "backends/backend.h"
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
  /// Shared with the models that are built around this one.
  std::shared_ptr<WeightCache> weights = std::make_shared<WeightCache>();
  /// The same nodes with other weights, which a plan can blend with these.
  std::optional<Model> other;
  /// If set, a part of the graph runs in overlapping tiles, whose results are blended.
  std::optional<BlendedTiling> blended;
};

struct Device::State {
  /// Gives the spares up if the device has no room otherwise.
  std::shared_ptr<Buffer> take_buffer(std::size_t bytes) const;

  std::shared_ptr<Backend> backend;
  int threads = 1;
  std::string note;
  MemoryPool<Buffer> spares;
  /// Held while work on device tensors is queued. Work so waits only for earlier work, and never in a circle.
  std::mutex order;
};

struct DeviceTensor::State {
  struct Reader {
    const CommandQueue* queue = nullptr;  ///< Null for the caller's own work.
    Fence fence;
  };

  Location location() const { return {buffer.get(), 0}; }
  std::size_t bytes() const { return element_count(shape) * size_of(type); }
  /// A queue runs in order, so only its latest reader counts.
  void add_reader(Reader reader);

  Device device;
  DataType type;
  Shape shape;
  std::shared_ptr<Buffer> buffer;
  bool is_borrowed = false;  ///< Then it may lack the alignment and the spare bytes that kernels count on.
  // Under the device's `order`.
  std::optional<Fence> writer;
  std::vector<Reader> readers;
};

struct Internals {
  using Events = std::vector<std::shared_ptr<const Event>>;

  /// Refuses a graph that needs anything unsupported.
  static Model make_model(Graph graph);
  static Model::State& state(const Model& model) { return *model.state_; }
  static Device::State& state(const Device& device) { return *device.state_; }
  static DeviceTensor::State& state(const DeviceTensor& tensor) { return *tensor.state_; }

  static Backend& backend(const Device& device) { return *device.state_->backend; }
  static CommandQueue& commands(const Queue& queue) { return *queue.commands_; }

  /// The signal of the queue, or null.
  static const std::shared_ptr<const Event>& end_of(const Fence& fence) { return fence.end_; }
  /// Signals that are done no later, and whose failures are the fence's too.
  static const Events& checks_of(const Fence& fence) { return fence.checks_; }
  static Fence make_fence(std::shared_ptr<const Event> end, Events checks = {}) {
    Fence fence;
    fence.end_ = std::move(end);
    fence.checks_ = std::move(checks);
    return fence;
  }
  /// `check` runs whenever the fence is waited for, once its work is done, and throws if that went wrong.
  static void add_check(Fence& fence, std::function<void()> check);
};

/// The program for inputs of these shapes, before fusion.
Program lower_model(const Model& model, std::span<const InputSpec> inputs, int planar_channel_limit = 0);

/// The same without the elements of its constants, so that it cannot run. It takes no memory for any tensor,
/// which makes it the way to learn the shapes of the outputs, or whether the model takes a size at all.
Program outline_model(const Model& model, std::span<const InputSpec> inputs);

}  // namespace impasto
