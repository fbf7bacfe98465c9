#pragma once

#include <memory>
#include <span>

#include "runtime/plan.h"
#include "runtime/slicer.h"
#include "runtime/submission.h"

namespace impasto {

/// Runs frames of one size: whole, or in tiles.
class Runner {
 public:
  virtual ~Runner() = default;

  /// For its inputs and outputs.
  virtual const Program& program() const = 0;
  virtual const PlanInfo& info() const = 0;

  /// Once, before the first frame. It queues copies, which it must outlive.
  virtual void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) = 0;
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
void append_steps(Course& course, const Plan& plan, const Binding& binding);

/// Runs a lowered program whole if the options and the device's memory allow, and else in tiles.
/// `held_bytes` are given back before the new arena is taken.
std::unique_ptr<Runner> make_runner(const Program& lowered, WeightCache& weights, Backend& backend,
                                    const SessionOptions& options, std::size_t held_bytes);

}  // namespace impasto
