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
  /// The most bytes that the arena may take; 0 leaves that to the device's free memory. A larger frame runs
  /// in tiles, with the same result, and is refused if even those do not fit.
  std::size_t memory_limit = 0;
  /// Off, each primitive runs as a step of its own. For finding faults.
  bool fuse = true;
  /// Above 0, a frame runs in tiles of about this many pixels a side, whatever its memory.
  std::int64_t tile_side = 0;
};

/// One fused step of a plan.
struct StepInfo {
  std::string name;    ///< The node of the model that it stems from.
  std::string what;    ///< The primitive, its sizes and what is fused into it.
  std::string kernel;  ///< The code that the device chose.
  double flops = 0;    ///< A multiplication and an addition count as two.
  double bytes = 0;    ///< Each operand read or written once.
};

/// How a session runs inputs of one size.
struct PlanInfo {
  std::vector<TensorInfo> outputs;
  std::vector<StepInfo> steps;            ///< With tiles, each pass over them is one.
  Precision precision = Precision::Fp32;  ///< Never `Auto`.
  std::size_t arena_bytes = 0;
  std::size_t live_bytes = 0;      ///< The most that is in use at once: no arena could be smaller.
  std::int64_t tiles = 0;          ///< 0 if it runs whole.
  std::vector<std::string> notes;  ///< For people: where it departs from what the model or the options ask.
};

using NamedInputs = std::map<std::string, AnyTensor, std::less<>>;

/// Runs one model on one queue. It owns its working memory; use it from one thread at a time.
class Session {
 public:
  Session(Model model, Device device, SessionOptions options = {});
  Session(Model model, Queue queue, SessionOptions options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Plans for inputs like these, unless the current plan serves them. `run` and `enqueue` do so themselves.
  /// The result is valid until the next plan.
  const PlanInfo& prepare(const NamedTensors& inputs);

  /// Runs a frame and waits for it. The outputs are in the model's order. If a value overflows float16, it
  /// runs the frame again with those layers in fp32, keeps to that, and adds a note to the plan.
  std::vector<Tensor> run(const NamedTensors& inputs);

  /// Queues a frame. `outputs` have the types and shapes that `prepare` gives. Leave the elements of all
  /// these tensors alone until the fence is done. If a value overflows float16, the fence's `wait` throws.
  Fence enqueue(const NamedTensors& inputs, std::span<Tensor> outputs);

  /// Likewise, with the outputs on the device. An input whose values decide shapes must be in host memory.
  std::vector<DeviceTensor> submit(const NamedInputs& inputs);
  /// Writes tensors of the results' types and shapes, which may be among the inputs.
  Fence submit(const NamedInputs& inputs, const std::vector<DeviceTensor>& outputs);

  /// For the frames that follow: see `Model::with_weights`. Only these weights are packed again.
  void replace_weights(const NamedTensors& weights);

  /// Runs the last frame again, from its inputs on the device to its outputs there. In milliseconds.
  /// Not for a frame in tiles.
  double time_frame();
  /// Likewise, for each of the plan's steps.
  std::vector<double> time_steps();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
