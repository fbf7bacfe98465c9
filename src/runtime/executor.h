#pragma once

#include <map>
#include <optional>

#include "runtime/fp32_fallback.h"
#include "runtime/runner.h"

namespace impasto {

/// The implementation of a `Session`: it compiles plans, owns the arena and queues frames. Arguments are in
/// the model's order, and may be planes of textures.
class Executor {
 public:
  Executor(Model model, Queue queue, SessionOptions options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const Model& model() const { return model_; }
  const Queue& queue() const { return queue_; }
  /// Replaces the model for later frames. The arena is kept, and so are the packed weights that both models
  /// use.
  void set_model(Model model);
  /// Sets the precision for later frames, unless an overflow has switched the whole model to fp32.
  void set_precision(Precision precision);

  /// Compiles a plan for `inputs`, unless the active plan matches them.
  const PlanInfo& prepare(const Arguments& inputs);
  /// Returns the number of plans that have been made active so far.
  std::uint64_t plan_count() const { return plan_count_; }
  /// Runs a frame synchronously. If it overflows fp16, it is rerun with more layers in fp32.
  void run(const Arguments& inputs, const Arguments& outputs);
  /// Queues a frame. If it overflows fp16, waiting for the fence throws.
  Fence start(const Arguments& inputs, const Arguments& outputs);
  /// Queues a frame for `FrameSession::launch`, on a GPU without a fence or an overflow check. The arguments
  /// must outlive the work.
  void launch(const Arguments& inputs, const Arguments& outputs);

  /// Makes the slicer of the current plan, unless it has one.
  Slicer& prepare_slices();
  /// Begins a frame that runs in time slices. Any other frame or a new plan abandons it. The fence is done
  /// once the inputs have been read.
  Fence begin_slices(const Arguments& inputs);
  /// Returns the slicer that advances the sliced frame, or null if there is no such frame.
  Slicer* slicer() const { return active_ && active_->sliced ? active_->slicer.get() : nullptr; }
  /// Runs the rest of the sliced frame and queues the copies to `outputs`.
  Fence end_slices(const Arguments& outputs);

  /// Sets the weight interpolation factor, where 0 selects the model's own weights and 1 those of
  /// `Model::State::second_model`. A sliced frame keeps the mix that it began with.
  void set_mix(double mix);

  double time_frame() const { return last_runner().time_frame(commands()); }
  std::vector<double> time_steps() const { return last_runner().time_steps(commands()); }

 private:
  struct SlicedFrame {
    Fence input_fence;
    std::shared_ptr<Tensor> status;
  };

  /// The memory limits for a retry, after a larger plan has failed to allocate.
  struct MemoryCaps {
    std::optional<std::size_t> arena_bytes;
    std::optional<std::size_t> host_bytes;
  };

  /// The runner for the current input shapes, and the state that belongs to it.
  struct ActivePlan {
    bool matches(const Arguments& inputs) const;

    std::unique_ptr<Runner> runner;
    PlanInfo info;
    /// The values of the `Program::pinned_inputs` that the plan was compiled for, by input index.
    std::map<int, std::vector<std::byte>> pinned_values;
    bool is_outdated = false;
    bool has_run = false;  ///< Whether a frame has run, so that the arena holds its inputs.
    std::optional<WeightInterpolator> interpolator;
    std::unique_ptr<Slicer> slicer;
    std::optional<SlicedFrame> sliced;
  };

  Backend& backend() const { return Internals::backend(queue_.device()); }
  CommandQueue& commands() const { return Internals::commands(queue_); }
  bool may_overflow() const;
  void promote_to_fp32(std::uint32_t tag);
  std::unique_ptr<Runner> compile(const Arguments& inputs, const MemoryCaps& caps);
  void install(std::unique_ptr<Runner> runner, const Arguments& inputs);
  void release_memory();
  void reserve_arena(std::size_t bytes);
  std::shared_ptr<Tensor> open_frame(Submission& work, Arguments& inputs);
  Fence close_frame(Submission work, const std::shared_ptr<Tensor>& status) const;
  std::shared_ptr<Tensor> queue_frame(Submission& work, Arguments inputs, const Arguments& outputs);
  const Runner& last_runner() const;

  Model model_;
  Queue queue_;
  SessionOptions options_;
  Fp32Fallback fp32_fallback_;
  bool needs_fp32_ = false;  ///< Whether overflows have switched the whole model to fp32.
  std::uint64_t plan_count_ = 0;
  std::uint64_t run_count_ = 0;
  std::uint64_t launched_run_ = 0;  ///< The run number that a launched frame copies to the device.
  double mix_ = 0;
  MemoryPool<Tensor> status_pool_;
  std::unique_ptr<Buffer> overflow_;  ///< The device's flag for `Dispatch::overflow`.
  std::unique_ptr<Buffer> arena_;
  std::size_t arena_bytes_ = 0;
  std::optional<ActivePlan> active_;
};

}  // namespace impasto
