#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "impasto/session.h"
#include "runtime/memory_plan.h"
#include "runtime/weight_interpolation.h"

namespace impasto {

/// Whether a plan's inputs and outputs are in its arena, or in buffers that are passed to `Plan::bind`.
enum class IoPlacement : std::uint8_t { InArena, Outside };

/// When to run the setup steps, which depend only on constants. `Once` keeps their results outside the arena.
enum class Setup : std::uint8_t { EachFrame, Once };

/// A plan's kernels, bound to memory. It may be moved, but a copy's dispatches would point into the original.
struct Binding {
  Location location(const View& view) const { return locations[view.storage]; }

  std::vector<Location> locations;
  std::vector<std::vector<BufferRange>> accesses;  ///< Holds the reads and the writes of each dispatch.
  std::vector<Dispatch> setup;                     ///< The dispatches that run once, before the first frame.
  std::vector<Dispatch> dispatches;
};

/// An execution plan: a program with its compiled kernels and the arena offset of each tensor. It holds
/// everything that a frame of one size needs, except the arena itself.
class Plan {
 public:
  /// Compiles the steps and plans their memory. The outputs in `info()` have no names.
  Plan(Program program, WeightCache& weights, Backend& backend, Precision precision,
       IoPlacement placement = IoPlacement::InArena, Setup setup = Setup::EachFrame);

  /// Finalizes the kernels, allocates the constants on the device and queues their upload. The plan must
  /// outlive those copies.
  void load(Backend& backend, CommandQueue& queue);
  /// Binds the kernels to memory, after `load`. The arena must hold `info().arena_bytes`.
  /// `io_locations` are the inputs and then the outputs, if those are outside the arena. `overflow` becomes
  /// `Dispatch::overflow`.
  Binding bind(const Buffer& arena, std::span<const Location> io_locations = {},
               Location overflow = {}) const;

  const Program& program() const { return program_; }
  /// Returns the steps that run in every frame, which excludes the setup steps.
  std::span<const Step> frame_steps() const { return std::span(program_.steps).subspan(setup_steps_); }
  /// Returns the bytes outside the arena that hold the results of the setup steps.
  std::size_t setup_bytes() const;
  /// Returns whether the plan is only an estimate, whose weights may be unwritten and whose steps never run.
  bool is_dry() const { return is_dry_; }
  const PlanInfo& info() const { return info_; }
  const std::vector<InterpolatedKernel>& interpolated_kernels() const { return interpolated_; }

 private:
  void compile_steps(WeightCache& weights, Backend& backend, Precision precision);

  Program program_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  ///< The kernel of each step.
  std::size_t setup_steps_ = 0;
  bool is_dry_;
  std::set<StorageId> setup_outputs_;  ///< The storages that setup steps write and frames read.
  std::vector<InterpolatedKernel> interpolated_;
  /// The input and output storages that are outside the arena.
  std::vector<StorageId> external_;
  MemoryPlan memory_;  ///< The offsets of the storages, and then of each step's scratch.
  PlanInfo info_;

  std::unique_ptr<Buffer> constants_;
  std::map<StorageId, std::size_t> constant_offsets_;
};

/// Returns the element count of the largest view or storage that any step accesses.
std::int64_t largest_tensor(const Program& program);

/// Returns whether a tensor has 2^31 elements or more, which is too many for kernels with 32-bit indices.
bool has_huge_tensor(const Program& program);

/// Runs the dispatches and returns the milliseconds that each took.
std::vector<double> time_dispatches(std::span<const Dispatch> dispatches, CommandQueue& commands);

}  // namespace impasto
