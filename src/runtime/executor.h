#pragma once

#include <map>
#include <optional>

#include "runtime/runner.h"
#include "runtime/widening.h"

namespace impasto {

/// What a `Session` does, on arguments in the model's order, which may be the planes of textures.
class Executor {
 public:
  Executor(Model model, Queue queue, SessionOptions options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const Model& model() const { return model_; }
  const Queue& queue() const { return queue_; }
  /// For the frames that follow. The arena stays, and so do the packed weights that both models use.
  void set_model(Model model);
  /// Likewise, unless an overflow has made it fp32 for good.
  void set_precision(Precision precision);

  const PlanInfo& prepare(const Arguments& inputs);
  std::uint64_t plan_count() const { return plans_; }
  /// Waits for the frame, and runs it again with more layers in fp32 if it overflows.
  void run(const Arguments& inputs, const Arguments& outputs);
  Fence start(const Arguments& inputs, const Arguments& outputs);
  /// See `FrameSession::launch`. The arguments outlive the work.
  void launch(const Arguments& inputs, const Arguments& outputs);

  /// A frame in slices. Any other frame, and a new plan, abandon it. The fence is that of reading the inputs.
  Fence begin_slices(const Arguments& inputs);
  /// Null unless such a frame is under way.
  Slicer* slicer() const { return current_ && current_->sliced ? current_->slicer.get() : nullptr; }
  Fence end_slices(const Arguments& outputs);

  /// For a model with another beside it: 0 is its own weights, and 1 the other's. A frame in slices keeps the
  /// mix that it began with.
  void set_mix(double share);

  double time_frame() const { return last_runner().time_frame(commands()); }
  std::vector<double> time_steps() const { return last_runner().time_steps(commands()); }

 private:
  struct SlicedFrame {
    Fence beginning;
    std::shared_ptr<Tensor> mail;
  };

  /// What a plan may take at most, after a larger one has failed to get its memory.
  struct Ceilings {
    std::optional<std::size_t> arena_bytes;
    std::optional<std::size_t> host_bytes;
  };

  struct Current {
    bool serves(const Arguments& inputs) const;

    std::unique_ptr<Runner> runner;
    PlanInfo info;
    std::map<int, std::vector<std::byte>> pinned_values;  ///< By the index of the input.
    bool is_outdated = false;
    bool has_run = false;  ///< Whether the arena holds inputs.
    std::optional<Mixer> mixer;
    std::unique_ptr<Slicer> slicer;
    std::optional<SlicedFrame> sliced;
  };

  Backend& backend() const { return Internals::backend(queue_.device()); }
  CommandQueue& commands() const { return Internals::commands(queue_); }
  bool may_overflow() const;
  void widen(std::uint32_t tag);
  std::unique_ptr<Runner> compile(const Arguments& inputs, const Ceilings& ceilings);
  void install(std::unique_ptr<Runner> runner, const Arguments& inputs);
  void release_memory();
  void reserve_arena(std::size_t bytes);
  std::shared_ptr<Tensor> open_frame(Submission& work, Arguments& inputs);
  Fence close_frame(Submission work, const std::shared_ptr<Tensor>& mail) const;
  std::shared_ptr<Tensor> queue_frame(Submission& work, Arguments inputs, const Arguments& outputs);
  const Runner& last_runner() const;

  Model model_;
  Queue queue_;
  SessionOptions options_;
  Widening widening_;
  bool needs_fp32_ = false;  ///< Whether so much has overflowed that the whole model runs in it.
  std::uint64_t plans_ = 0;
  std::uint64_t runs_ = 0;
  double mix_ = 0;
  MemoryPool<Tensor> mailboxes_;
  std::unique_ptr<Buffer> overflow_;  ///< See `Dispatch::overflow`.
  std::unique_ptr<Buffer> arena_;
  std::size_t arena_bytes_ = 0;
  std::optional<Current> current_;
};

}  // namespace impasto
