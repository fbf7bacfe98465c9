#pragma once

#include "runtime/runner.h"

namespace impasto::tiles {

/// The base class of the exact and the blended tile runners, which stream a frame through the arena tile by
/// tile. It queues or lists the commands from `emit`, and accesses the caller's tensors directly where it
/// can.
class PiecewiseRunner : public Runner {
 public:
  void queue(Submission& work, std::span<const Argument> inputs,
             std::span<const Argument> outputs) const final;
  CommandList command_list(Backend& backend) const final;
  double time_frame(CommandQueue& commands) const final;
  std::vector<double> time_steps(CommandQueue& commands) const final;
};

/// Adds the flops and bytes of `count` runs of `plan` to the step that summarises them.
void add_cost(StepInfo& step, const PlanInfo& plan, double count = 1);

}  // namespace impasto::tiles
