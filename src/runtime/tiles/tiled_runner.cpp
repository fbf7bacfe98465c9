#include "runtime/tiles/tiled_runner.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "runtime/tiles/folds.h"

namespace impasto::tiles {
namespace {

using Role = Division::Role;

class TiledRunner final : public Runner {
 public:
  TiledRunner(Schedule schedule, Precision precision) : schedule_(std::move(schedule)) {
    describe(precision);
    for (const Step& step : program().steps) {
      if (!is_fold(step.primitive)) continue;
      for (const View* total : outputs_of(step.primitive)) {
        Tensor& start = starts_[total->storage] = Tensor(total->type, total->shape);
        std::ranges::fill(start.values<double>(), initial_total(step.primitive));
      }
    }
  }

  const Program& program() const override { return schedule_.division->program(); }
  const PlanInfo& info() const override { return info_; }

  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) override {
    for (const std::unique_ptr<Plan>& plan : schedule_.plans) {
      plan->upload_constants(backend, commands);
      bindings_.push_back(plan->bind(arena, {}, overflow));
    }
    std::size_t end = schedule_.tile_bytes;
    for (StorageId id = 0; id < std::ssize(program().storages); ++id) {
      const Storage& storage = program().storages[id];
      if (schedule_.division->role(id) == Role::Kept) {
        homes_[id] = dense_rows(kept_[id] = {&arena, end});
        end += storage.bytes();
      } else if (storage.constant) {
        homes_[id] = dense_rows(*storage.constant);
      }
    }
  }

  void queue(Submission& work, std::span<const Argument> inputs,
             std::span<const Argument> outputs) const override {
    Homes homes = homes_;
    std::vector<const void*> taken;
    const auto stand_in = [&](const View& view) {
      return work.borrow(program().storages[view.storage].bytes());
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const View& view = program().inputs[i];
      std::optional<Rows> rows = dense_rows_of(inputs[i]);
      if (!rows) {
        const Location copy = stand_in(view);
        work.copy_in(copy, inputs[i]);
        rows = dense_rows(copy);
      }
      taken.push_back((homes[view.storage] = *rows).handle);
    }
    // An output that is also an input must not change while tiles still read it.
    std::map<std::size_t, Location> late_outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const View& view = program().outputs[i];
      if (homes.contains(view.storage)) continue;
      const std::optional<Rows> rows = dense_rows_of(outputs[i]);
      const bool is_direct = rows && std::ranges::count(taken, rows->handle) == 0;
      homes[view.storage] = is_direct ? *rows : dense_rows(late_outputs[i] = stand_in(view));
    }

    CommandQueue& commands = work.commands();
    walk(
        homes, [&](const RowCopy& copy) { commands.copy_rows(copy.to, copy.from, copy.bytes, copy.count); },
        [&](int plan) { commands.run(bindings_[plan].dispatches); });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const StorageId storage = program().outputs[i].storage;
      if (late_outputs.contains(i)) work.copy_out(outputs[i], late_outputs[i]);
      if (kept_.contains(storage)) work.copy_out(outputs[i], kept_.at(storage));
    }
  }

  Course course(Backend& backend) const override {
    Course course;
    Homes homes = homes_;
    std::map<StorageId, Location> places = kept_;
    const auto place_of = [&](const View& view) {
      if (!places.contains(view.storage)) {
        course.buffers.push_back(backend.allocate(program().storages[view.storage].bytes()));
        homes[view.storage] = dense_rows(places[view.storage] = {course.buffers.back().get()});
      }
      return places[view.storage];
    };
    std::ranges::transform(program().inputs, std::back_inserter(course.inputs), place_of);
    std::ranges::transform(program().outputs, std::back_inserter(course.outputs), place_of);
    walk(
        homes,
        [&](const RowCopy& copy) {
          course.moves.push_back({copy, 0, 2 * static_cast<double>(copy.bytes * copy.count)});
        },
        [&](int plan) { append_steps(course, *schedule_.plans[plan], bindings_[plan]); });
    return course;
  }

  std::vector<const Blend*> blends() const override {
    std::vector<const Blend*> all;
    for (const std::unique_ptr<Plan>& plan : schedule_.plans) {
      for (const Blend& blend : plan->blends()) all.push_back(&blend);
    }
    return all;
  }

  double time_frame(CommandQueue& /*commands*/) const override { refuse_timing(); }
  std::vector<double> time_steps(CommandQueue& /*commands*/) const override { refuse_timing(); }

 private:
  /// Where the storages lie that are outside the tiles.
  using Homes = std::map<StorageId, Rows>;

  [[noreturn]] static void refuse_timing() {
    fail("a frame that runs in tiles cannot be timed on the device");
  }

  void describe(Precision precision) {
    info_ = {.precision = precision, .arena_bytes = schedule_.bytes(), .notes = program().notes};
    for (const View& view : program().outputs) info_.outputs.push_back({"", view.type, view.shape});
    for (const std::vector<PlannedTile>& pass : schedule_.passes) {
      StepInfo step{fmt::format("pass {}", info_.steps.size() + 1), fmt::format("{} tiles", pass.size()),
                    "tiles"};
      for (const PlannedTile& tile : pass) {
        const PlanInfo& own = schedule_.plans[tile.plan]->info();
        for (const StepInfo& part : own.steps) {
          step.flops += part.flops;
          step.bytes += part.bytes;
        }
        info_.live_bytes = std::max(info_.live_bytes, own.live_bytes + schedule_.division->kept_bytes());
      }
      info_.steps.push_back(std::move(step));
      info_.tiles = std::max(info_.tiles, std::ssize(pass));
    }
    if (const std::int64_t extra = schedule_.extra_passes(); extra > 0) {
      info_.notes.push_back(
          fmt::format("the model looks at the whole picture, so its tiles take {} extra pass{}, which costs "
                      "time; more memory avoids that",
                      extra, extra > 1 ? "es" : ""));
    }
  }

  /// Calls `copy(RowCopy)` and `run(plan)` for all of a frame, in order.
  template <class Copy, class Run>
  void walk(const Homes& homes, const Copy& copy, const Run& run) const {
    for (const auto& [storage, start] : starts_)
      copy({homes.at(storage), dense_rows(start), start.bytes().size(), 1});
    for (const std::vector<PlannedTile>& pass : schedule_.passes) {
      for (const PlannedTile& tile : pass) {
        const Program& own = schedule_.plans[tile.plan]->program();
        const Binding& binding = bindings_[tile.plan];
        for (std::size_t i = 0; i < tile.inputs.size(); ++i) {
          for_each_block(tile.inputs[i], homes, binding.location(own.inputs[i]),
                         [&](Rows home, Rows local, auto... size) { copy({local, home, size...}); });
        }
        run(tile.plan);
        for (std::size_t i = 0; i < tile.outputs.size(); ++i) {
          for_each_block(tile.outputs[i], homes, binding.location(own.outputs[i]),
                         [&](Rows home, Rows local, auto... size) { copy({home, local, size...}); });
        }
      }
    }
  }

  /// Pairs the rows of a piece at home with those of its dense copy at `local`.
  template <class Copy>
  void for_each_block(const Piece& piece, const Homes& homes, Location local, const Copy& copy) const {
    const std::size_t element = size_of(program().storages[piece.storage].type);
    for (const Runs& runs : schedule_.division->grid(piece.storage).runs(piece.box)) {
      const std::size_t bytes = runs.length * element;
      Rows home = homes.at(piece.storage);
      home.handle = static_cast<std::byte*>(home.handle) + runs.first * element;
      home.pitch = runs.pitch * element;
      copy(home, dense_rows(local), bytes, static_cast<std::size_t>(runs.count));
      local.offset += bytes * runs.count;
    }
  }

  Schedule schedule_;
  PlanInfo info_;
  std::map<StorageId, Tensor> starts_;  ///< Of the totals.
  std::vector<Binding> bindings_;
  std::map<StorageId, Location> kept_;
  Homes homes_;  ///< Of what is kept, and of constants.
};

}  // namespace

std::unique_ptr<Runner> make_tiled_runner(Schedule schedule, Precision precision) {
  return std::make_unique<TiledRunner>(std::move(schedule), precision);
}

}  // namespace impasto::tiles
