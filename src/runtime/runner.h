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

/// Reports a frame that is too large to run whole, and that has no exact tiles at a tolerable cost.
class DoesNotFit : public Error {
 public:
  DoesNotFit(const std::string& message, std::size_t needed, std::size_t available)
      : Error(message), needed_bytes(needed), available_bytes(available) {}

  /// The arena of the whole frame. If a tensor is too large for the kernels, this is an estimate, which
  /// exceeds `available_bytes` at least by the factor by which that tensor must shrink.
  std::size_t needed_bytes;
  std::size_t available_bytes;
};

/// A plan with the memory that it runs on.
struct BoundPlan {
  /// Queues the upload of the plan's constants. For `overflow`, see `Dispatch`.
  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow);
  PitchedMemory input(std::size_t index) const {
    return dense_rows(binding.location(plan->program().inputs[index]));
  }
  PitchedMemory output(std::size_t index) const {
    return dense_rows(binding.location(plan->program().outputs[index]));
  }
  void append_blends(std::vector<const Blend*>& blends) const;

  std::unique_ptr<Plan> plan;
  Binding binding;
  std::unique_ptr<CommandBuffer> command_buffer;  ///< May be null.
};

/// Receives the commands of a frame, in order.
class CommandSink {
 public:
  virtual ~CommandSink() = default;
  virtual void copy(const RowCopy& copy) = 0;
  virtual void run(const BoundPlan& bound) = 0;
};

/// Runs frames of one size: whole, or in tiles.
class Runner {
 public:
  virtual ~Runner() = default;

  /// For its inputs and outputs.
  virtual const Program& program() const = 0;
  virtual const PlanInfo& info() const = 0;
  /// The host memory that it takes for whole maps, beside the arena.
  virtual std::size_t host_bytes() const { return 0; }

  /// Once, before the first frame. It queues copies, which it must outlive.
  virtual void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) = 0;
  /// Gives `sink` all commands of a frame. Its inputs and outputs are dense, and do not overlap.
  virtual void emit(CommandSink& sink, std::span<const PitchedMemory> inputs,
                    std::span<const PitchedMemory> outputs) const = 0;
  /// The arguments are those of the program.
  virtual void queue(Submission& work, std::span<const Argument> inputs,
                     std::span<const Argument> outputs) const = 0;

  /// The same frame, for a `Slicer`.
  virtual Course course(Backend& backend) const = 0;
  virtual std::vector<const Blend*> blends() const = 0;

  /// See `Session`.
  virtual double time_frame(CommandQueue& commands) const = 0;
  virtual std::vector<double> time_steps(CommandQueue& commands) const = 0;
};

/// Appends a bound plan's steps.
void append_steps(Course& course, const BoundPlan& bound);

/// The device, the options and the memory that a runner is planned for.
struct RunnerContext {
  /// These give the bytes that will be free when the runner is bound. On the CPU the two are one.
  std::size_t free_device_memory() const;
  std::size_t free_host_memory() const;
  /// Gives the size of the largest arena that the options and the device allow.
  std::size_t arena_limit() const;

  WeightCache& weights;
  Backend& backend;
  SessionOptions options;
  /// The bytes that are given back before the runner is bound or, if negative, that are taken by then.
  std::int64_t device_credit = 0;
  std::int64_t host_credit = 0;
  WideNodes wide_nodes;
};

/// Fuses a lowered program, and plans it whole. Throws `DoesNotFit` if it is too large for that.
/// `append` may add steps that are not to be fused.
std::unique_ptr<Plan> plan_whole(Program lowered, const RunnerContext& context,
                                 const std::function<void(Program&)>& append);

/// Runs a lowered program whole if the options and the device's memory allow, and else in exact tiles.
/// Throws `DoesNotFit` if it can do neither.
std::unique_ptr<Runner> make_runner(const Program& lowered, const RunnerContext& context);

}  // namespace impasto
