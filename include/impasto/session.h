#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "impasto/device.h"
#include "impasto/model.h"
#include "impasto/precision.h"
#include "impasto/tensor.h"

namespace impasto {

struct SessionOptions {
  Precision precision = Precision::Auto;
  /// The maximum size of the arena (the session's working memory) in bytes. With 0, only the device's free
  /// memory limits it. A frame that needs more runs in tiles, with the same result, and is rejected if even
  /// the tiles do not fit.
  std::size_t memory_limit = 0;
  /// Enables operator fusion. Without it each primitive runs as a separate step, which helps in debugging.
  bool fuse = true;
  /// If positive, forces tiling with tiles of about this many pixels per side, however much memory is free.
  std::int64_t tile_side = 0;
};

/// One fused step of a plan.
struct StepInfo {
  std::string name;    ///< The name of the model's node that the step comes from.
  std::string what;    ///< The primitive, its sizes and the operations that are fused into it.
  std::string kernel;  ///< The name of the kernel that the back end selected.
  double flops = 0;    ///< The floating-point operations, with a multiply-add counted as two.
  double bytes = 0;    ///< The memory traffic, assuming that each operand is read or written once.
};

/// Describes the execution plan that a session has compiled for one set of input shapes.
struct PlanInfo {
  std::vector<TensorInfo> outputs;
  /// The fused steps. If the frame is tiled, each pass over the tiles is one step.
  std::vector<StepInfo> steps;
  Precision precision = Precision::Fp32;  ///< The resolved precision, which is never `Auto`.
  /// The size of the arena, which holds the activations and the kernels' scratch memory.
  std::size_t arena_bytes = 0;
  /// The peak of the memory in use at one time, which is a lower bound for `arena_bytes`.
  std::size_t live_bytes = 0;
  std::int64_t tiles = 0;  ///< The number of tiles, or 0 if the frame is not tiled.
  /// Human-readable notes on where the plan departs from the model or the options.
  std::vector<std::string> notes;
};

using NamedInputs = std::map<std::string, AnyTensor, std::less<>>;

/// Runs inference with one model on one queue. A frame is one run of the model. A session owns its working
/// memory; use it from one thread at a time.
class Session {
 public:
  Session(Model model, Device device, SessionOptions options = {});
  Session(Model model, Queue queue, SessionOptions options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Compiles a plan for the types and shapes of `inputs`, unless the current plan matches them. Calling it
  /// is optional, since `run`, `enqueue` and `submit` do so. The result is valid until the next plan is
  /// compiled.
  const PlanInfo& prepare(const NamedTensors& inputs);

  /// Runs a frame synchronously and returns the outputs in the model's order. If a value overflows float16,
  /// it reruns the frame with the affected layers in fp32, keeps them in fp32 for later frames, and adds a
  /// note to the plan.
  std::vector<Tensor> run(const NamedTensors& inputs);

  /// Queues a frame on host tensors. `outputs` must have the types and shapes that `prepare` reports. Do not
  /// touch the elements of the inputs or outputs until the fence is done. If a value overflows float16,
  /// `Fence::wait` throws.
  Fence enqueue(const NamedTensors& inputs, std::span<Tensor> outputs);

  /// Queues a frame and returns its outputs as new device tensors. Host inputs are copied before the call
  /// returns, and an input whose values determine shapes must be a host `Tensor`. If a value overflows
  /// float16, waiting for the outputs throws.
  std::vector<DeviceTensor> submit(const NamedInputs& inputs);
  /// Queues a frame into existing `outputs`, which must have the results' types and shapes. An output may
  /// also be an input.
  Fence submit(const NamedInputs& inputs, const std::vector<DeviceTensor>& outputs);

  /// Replaces weights for later frames, with the rules of `Model::with_weights`. Only the replaced weights
  /// are packed again.
  void replace_weights(const NamedTensors& weights);

  /// Reruns the last frame and returns its time on the device in milliseconds, without the copies of inputs
  /// and outputs. Throws if the frame is tiled.
  double time_frame();
  /// Reruns the last frame and returns the milliseconds of each of `PlanInfo::steps`. Throws if the frame is
  /// tiled.
  std::vector<double> time_steps();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
