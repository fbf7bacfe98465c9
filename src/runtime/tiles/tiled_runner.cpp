#include "runtime/tiles/tiled_runner.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "runtime/tiles/copies.h"
#include "runtime/tiles/global_reduction.h"
#include "runtime/tiles/piecewise_runner.h"

namespace impasto::tiles {
namespace {

using Role = Partition::Role;

/// Returns the position of the box within the tile's local storage.
ArrayBox in_tile(const StorageBox& piece) {
  Box box = piece.box;
  for (std::size_t axis = 0; axis < box.size(); ++axis)
    box[axis] = {box[axis].begin - piece.local_box[axis].begin, box[axis].end - piece.local_box[axis].begin};
  return {extents(piece.local_box), std::move(box)};
}

class TiledRunner final : public PiecewiseRunner {
 public:
  TiledRunner(Schedule schedule, Precision precision) : schedule_(std::move(schedule)) {
    describe(precision);
    for (std::unique_ptr<Plan>& plan : schedule_.plans) plans_.push_back({std::move(plan)});
    for (const std::vector<PassOutput>& pass_outputs : schedule_.partition->passes()) {
      for (const PassOutput& pass_output : pass_outputs) {
        if (pass_output.is_global_reduction)
          add_initial_accumulators(program().steps[pass_output.step].primitive);
      }
    }
  }

  const Program& program() const override { return schedule_.partition->program(); }
  const PlanInfo& info() const override { return info_; }
  std::size_t host_bytes() const override { return schedule_.maps.host_bytes(); }

  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) override {
    for (BoundPlan& plan : plans_) plan.bind(backend, commands, arena, overflow);
    addresses_.resize(program().storages.size());
    schedule_.maps.bind(backend, {&arena, schedule_.tile_bytes});
    std::size_t end = schedule_.tile_bytes + schedule_.maps.arena_bytes();
    for (StorageId id = 0; id < std::ssize(program().storages); ++id) {
      const Storage& storage = program().storages[id];
      if (schedule_.partition->role(id) == Role::Resident) {
        addresses_[id] = dense_rows(Location{&arena, end});
        end += storage.bytes();
      } else if (storage.constant) {
        addresses_[id] = dense_rows(*storage.constant);
      }
    }
  }

  void emit(CommandSink& sink, std::span<const PitchedMemory> inputs,
            std::span<const PitchedMemory> outputs) const override {
    std::vector<PitchedMemory> addresses = addresses_;
    for (std::size_t i = 0; i < inputs.size(); ++i) addresses[program().inputs[i].storage] = inputs[i];
    for (std::size_t i = 0; i < outputs.size(); ++i) addresses[program().outputs[i].storage] = outputs[i];
    for (const auto& [storage, start] : initial_accumulators_)
      sink.copy({addresses[storage], dense_rows(start), start.bytes().size(), 1});
    for (const std::vector<PlannedTile>& pass : schedule_.passes) {
      for (const PlannedTile& tile : pass) emit_tile(sink, tile, addresses);
    }
  }

  std::vector<const InterpolatedKernel*> interpolated_kernels() const override {
    std::vector<const InterpolatedKernel*> all;
    for (const BoundPlan& plan : plans_) plan.append_interpolated(all);
    return all;
  }

 private:
  void add_initial_accumulators(const Primitive& reduction) {
    for (const View* accumulator : outputs_of(reduction)) {
      Tensor start(DataType::Float64, accumulator->shape);
      std::ranges::fill(start.values<double>(), reduction_identity(reduction));
      initial_accumulators_[accumulator->storage] = start.converted(accumulator->type);
    }
  }

  void describe(Precision precision) {
    info_ = {.precision = precision, .arena_bytes = schedule_.bytes(), .notes = program().notes};
    for (const View& view : program().outputs) info_.outputs.push_back({"", view.type, view.shape});
    const std::size_t persistent_bytes = schedule_.persistent_bytes();
    for (const std::vector<PlannedTile>& pass : schedule_.passes) {
      StepInfo step{fmt::format("pass {}", info_.steps.size() + 1), fmt::format("{} tiles", pass.size()),
                    "tiles"};
      for (const PlannedTile& tile : pass) {
        const PlanInfo& own = schedule_.plans[tile.plan]->info();
        add_cost(step, own);
        info_.live_bytes = std::max(info_.live_bytes, own.live_bytes + persistent_bytes);
      }
      info_.steps.push_back(std::move(step));
      info_.tiles = std::max(info_.tiles, std::ssize(pass));
    }
    if (host_bytes() > 0) {
      info_.notes.push_back(
          fmt::format("the model looks at the whole picture, so its tiles keep {} MB of feature maps in host "
                      "memory, beside the working memory",
                      divide_up(host_bytes(), std::size_t{1} << 20)));
    } else if (const std::int64_t extra = schedule_.extra_passes();
               extra > 0 && schedule_.maps.arena_bytes() == 0) {
      info_.notes.push_back(
          fmt::format("the model looks at the whole picture, so its tiles take {} extra pass{}, which costs "
                      "time; more memory avoids that",
                      extra, extra > 1 ? "es" : ""));
    }
  }

  /// Emits a tile's loads, its plan and its stores. `addresses` locates the storages outside the tiles,
  /// except the paged maps.
  void emit_tile(CommandSink& sink, const PlannedTile& tile, std::span<const PitchedMemory> addresses) const {
    const Partition& partition = *schedule_.partition;
    const BoundPlan& bound = plans_[tile.plan];
    const auto in_storage = [&](const StorageBox& piece) {
      return ArrayBox{partition.layout(piece.storage).shape(), piece.box};
    };
    const auto element_bytes = [&](const StorageBox& piece) {
      return size_of(partition.stored_type(piece.storage));
    };
    for (std::size_t i = 0; i < tile.inputs.size(); ++i) {
      const StorageBox& piece = tile.inputs[i];
      const std::vector<BlockCopy> copies =
          copies_between(in_tile(piece), in_storage(piece), element_bytes(piece));
      if (schedule_.maps.holds(piece.storage)) {
        schedule_.maps.load(sink, copies, bound.input(i), piece.storage);
      } else {
        emit_copies(sink, copies, bound.input(i), addresses[piece.storage]);
      }
    }
    sink.run(bound);
    for (std::size_t i = 0; i < tile.outputs.size(); ++i) {
      const StorageBox& piece = tile.outputs[i];
      const std::vector<BlockCopy> copies =
          copies_between(in_storage(piece), in_tile(piece), element_bytes(piece));
      if (schedule_.maps.holds(piece.storage)) {
        schedule_.maps.store(sink, copies, piece.storage, bound.output(i));
      } else {
        emit_copies(sink, copies, addresses[piece.storage], bound.output(i));
      }
    }
  }

  Schedule schedule_;
  std::vector<BoundPlan> plans_;  ///< The plans, which are moved out of the schedule.
  PlanInfo info_;
  /// The initial values of the global reductions' accumulators.
  std::map<StorageId, Tensor> initial_accumulators_;
  /// The addresses of the constant and the resident storages, by storage id.
  std::vector<PitchedMemory> addresses_;
};

}  // namespace

std::unique_ptr<Runner> make_tiled_runner(Schedule schedule, Precision precision) {
  return std::make_unique<TiledRunner>(std::move(schedule), precision);
}

}  // namespace impasto::tiles
