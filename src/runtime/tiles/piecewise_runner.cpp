#include "runtime/tiles/piecewise_runner.h"

#include <algorithm>
#include <map>

#include "base/fail.h"

namespace impasto::tiles {
namespace {

class QueueSink final : public CommandSink {
 public:
  explicit QueueSink(CommandQueue& commands) : commands_(commands) {}

  void copy(const RowCopy& copy) override { commands_.copy_rows(copy.to, copy.from, copy.bytes, copy.count); }

  void run(const BoundPlan& bound) override {
    if (bound.command_buffer) return commands_.run(*bound.command_buffer);
    commands_.run(bound.binding.dispatches);
  }

 private:
  CommandQueue& commands_;
};

class CommandListSink final : public CommandSink {
 public:
  explicit CommandListSink(CommandList& list) : list_(list) {}

  void copy(const RowCopy& copy) override {
    list_.commands.push_back({copy, 0, 2 * static_cast<double>(copy.bytes * copy.count)});
  }

  void run(const BoundPlan& bound) override { append_steps(list_, bound); }

 private:
  CommandList& list_;
};

[[noreturn]] void refuse_timing() { fail("a frame that runs in tiles cannot be timed on the device"); }

}  // namespace

void PiecewiseRunner::queue(Submission& work, std::span<const Argument> inputs,
                            std::span<const Argument> outputs) const {
  const auto staging_for = [&](const View& view) {
    return work.allocate_temporary(program().storages[view.storage].bytes());
  };
  std::vector<PitchedMemory> sources;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::optional<PitchedMemory> rows = dense_rows_of(inputs[i]);
    if (!rows) {
      const Location copy = staging_for(program().inputs[i]);
      work.copy_in(copy, inputs[i]);
      rows = dense_rows(copy);
    }
    sources.push_back(*rows);
  }
  // An output that aliases an input is staged, since it must not change while tiles still read it.
  std::vector<PitchedMemory> targets;
  std::map<std::size_t, Location> staged_outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<PitchedMemory> rows = dense_rows_of(outputs[i]);
    const bool is_direct = rows && std::ranges::count(sources, rows->handle, &PitchedMemory::handle) == 0;
    targets.push_back(is_direct ? *rows : dense_rows(staged_outputs[i] = staging_for(program().outputs[i])));
  }
  QueueSink sink(work.commands());
  emit(sink, sources, targets);
  for (const auto& [index, location] : staged_outputs) work.copy_out(outputs[index], location);
}

CommandList PiecewiseRunner::command_list(Backend& backend) const {
  CommandList list;
  const auto allocate = [&](const std::vector<View>& views, std::vector<Location>& locations) {
    std::vector<PitchedMemory> rows;
    for (const View& view : views) {
      list.buffers.push_back(backend.allocate(program().storages[view.storage].bytes()));
      locations.push_back({list.buffers.back().get()});
      rows.push_back(dense_rows(locations.back()));
    }
    return rows;
  };
  const std::vector<PitchedMemory> inputs = allocate(program().inputs, list.inputs);
  const std::vector<PitchedMemory> outputs = allocate(program().outputs, list.outputs);
  CommandListSink sink(list);
  emit(sink, inputs, outputs);
  return list;
}

double PiecewiseRunner::time_frame(CommandQueue& /*commands*/) const { refuse_timing(); }

std::vector<double> PiecewiseRunner::time_steps(CommandQueue& /*commands*/) const { refuse_timing(); }

void add_cost(StepInfo& step, const PlanInfo& plan, double count) {
  for (const StepInfo& part : plan.steps) {
    step.flops += part.flops * count;
    step.bytes += part.bytes * count;
  }
}

}  // namespace impasto::tiles
