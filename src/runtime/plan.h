#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "impasto/session.h"
#include "runtime/internals.h"
#include "runtime/memory_plan.h"

namespace impasto {

/// A program with its kernels and the place of each tensor: all that a frame of one size needs but the arena.
class Plan {
 public:
  Plan(Program program, const Model& model, Backend& backend, Precision precision);

  /// Uploads the constants and records the frame. The arena holds `info().arena_bytes` and outlives the plan.
  void bind(const Buffer& arena, Backend& backend, CommandQueue& queue);

  const Program& program() const { return program_; }
  const PlanInfo& info() const { return info_; }
  Location location(const View& view) const { return locations_[view.storage]; }
  std::span<const Dispatch> dispatches() const { return dispatches_; }
  const Recording& frame() const { return *frame_; }

 private:
  void upload_constants(Backend& backend, CommandQueue& queue);

  Program program_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  ///< One for each step.
  MemoryPlan memory_;                             ///< The storages, then each step's scratch.
  PlanInfo info_;

  std::unique_ptr<Buffer> constants_;
  std::vector<Location> locations_;
  std::vector<Dispatch> dispatches_;
  std::unique_ptr<Recording> frame_;
};

}  // namespace impasto
