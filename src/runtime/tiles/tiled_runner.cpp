#include "runtime/tiles/tiled_runner.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "runtime/tiles/copies.h"
#include "runtime/tiles/folds.h"
#include "runtime/tiles/piecewise_runner.h"

namespace impasto::tiles {
namespace {

using Role = Division::Role;

/// Gives the piece's place in the tile's own storage.
ArrayBox in_tile(const Piece& piece) {
  Box box = piece.box;
  for (std::size_t axis = 0; axis < box.size(); ++axis)
    box[axis] = {box[axis].begin - piece.held[axis].begin, box[axis].end - piece.held[axis].begin};
  return {extents(piece.held), std::move(box)};
}

class TiledRunner final : public PiecewiseRunner {
 public:
  TiledRunner(Schedule schedule, Precision precision) : schedule_(std::move(schedule)) {
    describe(precision);
    for (std::unique_ptr<Plan>& plan : schedule_.plans) plans_.push_back({std::move(plan)});
    for (const std::vector<Goal>& goals : schedule_.division->passes()) {
      for (const Goal& goal : goals) {
        if (goal.is_fold) add_starts(program().steps[goal.step].primitive);
      }
    }
  }

  const Program& program() const override { return schedule_.division->program(); }
  const PlanInfo& info() const override { return info_; }
  std::size_t host_bytes() const override { return schedule_.maps.host_bytes(); }

  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) override {
    for (BoundPlan& plan : plans_) plan.bind(backend, commands, arena, overflow);
    homes_.resize(program().storages.size());
    schedule_.maps.bind(backend, {&arena, schedule_.tile_bytes});
    std::size_t end = schedule_.tile_bytes + schedule_.maps.arena_bytes();
    for (StorageId id = 0; id < std::ssize(program().storages); ++id) {
      const Storage& storage = program().storages[id];
      if (schedule_.division->role(id) == Role::Kept) {
        homes_[id] = dense_rows(Location{&arena, end});
        end += storage.bytes();
      } else if (storage.constant) {
        homes_[id] = dense_rows(*storage.constant);
      }
    }
  }

  void emit(CommandSink& sink, std::span<const PitchedMemory> inputs,
            std::span<const PitchedMemory> outputs) const override {
    std::vector<PitchedMemory> homes = homes_;
    for (std::size_t i = 0; i < inputs.size(); ++i) homes[program().inputs[i].storage] = inputs[i];
    for (std::size_t i = 0; i < outputs.size(); ++i) homes[program().outputs[i].storage] = outputs[i];
    for (const auto& [storage, start] : starts_)
      sink.copy({homes[storage], dense_rows(start), start.bytes().size(), 1});
    for (const std::vector<PlannedTile>& pass : schedule_.passes) {
      for (const PlannedTile& tile : pass) emit_tile(sink, tile, homes);
    }
  }

  std::vector<const Blend*> blends() const override {
    std::vector<const Blend*> all;
    for (const BoundPlan& plan : plans_) plan.append_blends(all);
    return all;
  }

 private:
  void add_starts(const Primitive& fold) {
    for (const View* total : outputs_of(fold)) {
      Tensor start(DataType::Float64, total->shape);
      std::ranges::fill(start.values<double>(), initial_total(fold));
      starts_[total->storage] = start.converted(total->type);
    }
  }

  void describe(Precision precision) {
    info_ = {.precision = precision, .arena_bytes = schedule_.bytes(), .notes = program().notes};
    for (const View& view : program().outputs) info_.outputs.push_back({"", view.type, view.shape});
    const std::size_t resident_bytes = schedule_.resident_bytes();
    for (const std::vector<PlannedTile>& pass : schedule_.passes) {
      StepInfo step{fmt::format("pass {}", info_.steps.size() + 1), fmt::format("{} tiles", pass.size()),
                    "tiles"};
      for (const PlannedTile& tile : pass) {
        const PlanInfo& own = schedule_.plans[tile.plan]->info();
        add_cost(step, own);
        info_.live_bytes = std::max(info_.live_bytes, own.live_bytes + resident_bytes);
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

  /// `homes` are where the storages lie that are outside the tiles, other than the paged maps.
  void emit_tile(CommandSink& sink, const PlannedTile& tile, std::span<const PitchedMemory> homes) const {
    const Division& division = *schedule_.division;
    const BoundPlan& bound = plans_[tile.plan];
    const auto at_home = [&](const Piece& piece) {
      return ArrayBox{division.grid(piece.storage).shape(), piece.box};
    };
    const auto element_bytes = [&](const Piece& piece) {
      return size_of(division.stored_type(piece.storage));
    };
    for (std::size_t i = 0; i < tile.inputs.size(); ++i) {
      const Piece& piece = tile.inputs[i];
      const std::vector<BlockCopy> copies =
          copies_between(in_tile(piece), at_home(piece), element_bytes(piece));
      if (schedule_.maps.holds(piece.storage)) {
        schedule_.maps.load(sink, copies, bound.input(i), piece.storage);
      } else {
        emit_copies(sink, copies, bound.input(i), homes[piece.storage]);
      }
    }
    sink.run(bound);
    for (std::size_t i = 0; i < tile.outputs.size(); ++i) {
      const Piece& piece = tile.outputs[i];
      const std::vector<BlockCopy> copies =
          copies_between(at_home(piece), in_tile(piece), element_bytes(piece));
      if (schedule_.maps.holds(piece.storage)) {
        schedule_.maps.store(sink, copies, piece.storage, bound.output(i));
      } else {
        emit_copies(sink, copies, homes[piece.storage], bound.output(i));
      }
    }
  }

  Schedule schedule_;
  std::vector<BoundPlan> plans_;  ///< Taken from the schedule.
  PlanInfo info_;
  std::map<StorageId, Tensor> starts_;  ///< The initial values of the folds' totals.
  std::vector<PitchedMemory> homes_;    ///< By storage: where constants and what passes keep lie.
};

}  // namespace

std::unique_ptr<Runner> make_tiled_runner(Schedule schedule, Precision precision) {
  return std::make_unique<TiledRunner>(std::move(schedule), precision);
}

}  // namespace impasto::tiles
