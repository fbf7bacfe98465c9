#pragma once

#include <functional>
#include <memory>
#include <span>

#include "impasto/error.h"
#include "passes/precision.h"
#include "runtime/plan.h"
#include "runtime/slicer.h"
#include "runtime/submission.h"

namespace impasto {

/// Reports a frame that is too large to run untiled, and has no exact tiling with a tolerable overhead.
class DoesNotFit : public Error {
 public:
  DoesNotFit(const std::string& message, std::size_t needed, std::size_t available)
      : Error(message), needed_bytes(needed), available_bytes(available) {}

  /// The arena size of the untiled frame. If a tensor is too large for the kernels, this is an estimate,
  /// which exceeds `available_bytes` at least by the factor by which that tensor must shrink.
  std::size_t needed_bytes;
  std::size_t available_bytes;
};

/// A plan together with its binding to memory.
struct BoundPlan {
  /// Binds the plan, and queues the upload of its constants and its setup steps. `overflow` becomes
  /// `Dispatch::overflow`.
  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow);
  PitchedMemory input(std::size_t index) const {
    return dense_rows(binding.location(plan->program().inputs[index]));
  }
  PitchedMemory output(std::size_t index) const {
    return dense_rows(binding.location(plan->program().outputs[index]));
  }
  void append_interpolated(std::vector<const InterpolatedKernel*>& kernels) const;

  std::unique_ptr<Plan> plan;
  Binding binding;
  /// The recorded dispatches, or null if they are not recorded.
  std::unique_ptr<CommandBuffer> command_buffer;
};

/// Receives the commands of a frame, in order.
class CommandSink {
 public:
  virtual ~CommandSink() = default;
  virtual void copy(const RowCopy& copy) = 0;
  virtual void run(const BoundPlan& bound) = 0;
};

/// Runs frames of one size, either untiled or in tiles.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Returns a program that declares the frame's inputs and outputs. It need not hold the steps that run.
  virtual const Program& program() const = 0;
  virtual const PlanInfo& info() const = 0;
  /// Returns the host memory that the runner uses for feature maps, in addition to the arena.
  virtual std::size_t host_bytes() const { return 0; }

  /// Binds the runner to its memory, once, before the first frame. The runner must outlive the copies that
  /// this queues.
  virtual void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) = 0;
  /// Sends all commands of a frame to `sink`. The inputs and outputs must be contiguous and must not overlap.
  virtual void emit(CommandSink& sink, std::span<const PitchedMemory> inputs,
                    std::span<const PitchedMemory> outputs) const = 0;
  /// Queues a frame. The arguments correspond to the inputs and outputs of `program()`.
  virtual void queue(Submission& work, std::span<const Argument> inputs,
                     std::span<const Argument> outputs) const = 0;

  /// Returns the commands of a frame as a list, for a `Slicer`.
  virtual CommandList command_list(Backend& backend) const = 0;
  /// Returns the kernels with interpolated weights, from all of the runner's plans.
  virtual std::vector<const InterpolatedKernel*> interpolated_kernels() const = 0;

  /// These implement `Session::time_frame` and `Session::time_steps`.
  virtual double time_frame(CommandQueue& commands) const = 0;
  virtual std::vector<double> time_steps(CommandQueue& commands) const = 0;
};

/// Appends the dispatches of a bound plan to `list`.
void append_steps(CommandList& list, const BoundPlan& bound);

/// The device, the options and the memory that a runner is planned for.
struct RunnerContext {
  /// These return the bytes that will be free when the runner is bound. On the CPU, both are the same memory.
  std::size_t free_device_memory() const;
  std::size_t free_host_memory() const;
  /// Returns the size of the largest arena that the options and the device allow.
  std::size_t arena_limit() const;

  WeightCache& weights;
  Backend& backend;
  SessionOptions options;
  /// Corrections to the free memory: the bytes that will be freed before the runner is bound or, if negative,
  /// allocated by then.
  std::int64_t device_credit = 0;
  std::int64_t host_credit = 0;
  Fp32Nodes fp32_nodes;
};

/// Fuses a lowered program and plans it without tiles. Throws `DoesNotFit` if it is too large. `append` is
/// called after fusion, and may add steps that must stay unfused.
std::unique_ptr<Plan> plan_untiled(Program lowered, const RunnerContext& context,
                                   const std::function<void(Program&)>& append);

/// Returns an untiled runner for a lowered program if the options and the device's memory allow, and
/// otherwise one with exact tiles. Throws `DoesNotFit` if neither fits.
std::unique_ptr<Runner> make_runner(const Program& lowered, const RunnerContext& context);

}  // namespace impasto
