#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "impasto/session.h"
#include "runtime/blend.h"
#include "runtime/memory_plan.h"

namespace impasto {

/// Where the inputs and outputs of the model lie.
enum class Ports : std::uint8_t { InArena, Outside };

/// When the steps run that depend on constants alone. `Once` takes memory of its own for their results.
enum class Setup : std::uint8_t { EachFrame, Once };

/// A plan's kernels with the memory to run on. It may be moved, but a copy would refer to the original.
struct Binding {
  Location location(const View& view) const { return locations[view.storage]; }

  std::vector<Location> locations;
  std::vector<std::vector<BufferRange>> accesses;  ///< Holds the reads and the writes of each dispatch.
  std::vector<Dispatch> setup;                     ///< To run before the first frame.
  std::vector<Dispatch> dispatches;
};

/// A program with its kernels and the place of each tensor: all that a frame of one size needs but the arena.
class Plan {
 public:
  /// The outputs in its `info` have no names.
  Plan(Program program, WeightCache& weights, Backend& backend, Precision precision,
       Ports ports = Ports::InArena, Setup setup = Setup::EachFrame);

  /// Queues the copies, which the plan must outlive.
  void upload_constants(Backend& backend, CommandQueue& queue);
  /// After that. The arena holds `info().arena_bytes`. `ports` are those outside: the inputs, then the
  /// outputs. For `overflow`, see `Dispatch`.
  Binding bind(const Buffer& arena, std::span<const Location> ports = {}, Location overflow = {}) const;

  const Program& program() const { return program_; }
  /// Those that run in each frame.
  std::span<const Step> frame_steps() const { return std::span(program_.steps).subspan(setup_steps_); }
  /// The memory beside the arena that holds the results of the setup.
  std::size_t setup_bytes() const;
  const PlanInfo& info() const { return info_; }
  const std::vector<Blend>& blends() const { return blends_; }

 private:
  void compile_steps(WeightCache& weights, Backend& backend, Precision precision);

  Program program_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  ///< One for each step.
  std::size_t setup_steps_ = 0;
  std::set<StorageId> kept_;  ///< What the setup writes for the frames.
  std::vector<Blend> blends_;
  std::vector<StorageId> outside_;
  MemoryPlan memory_;  ///< The storages, then each step's scratch.
  PlanInfo info_;

  std::unique_ptr<Buffer> constants_;
  std::map<StorageId, std::size_t> constant_offsets_;
};

/// The elements of the largest view or storage that a step touches.
std::int64_t largest_tensor(const Program& program);

/// Kernels may count a tensor's elements in 32 bits.
bool has_huge_tensor(const Program& program);

/// Runs them, and gives the milliseconds of each.
std::vector<double> time_dispatches(std::span<const Dispatch> dispatches, CommandQueue& commands);

}  // namespace impasto
