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

class CourseSink final : public CommandSink {
 public:
  explicit CourseSink(Course& course) : course_(course) {}

  void copy(const RowCopy& copy) override {
    course_.moves.push_back({copy, 0, 2 * static_cast<double>(copy.bytes * copy.count)});
  }

  void run(const BoundPlan& bound) override { append_steps(course_, bound); }

 private:
  Course& course_;
};

[[noreturn]] void refuse_timing() { fail("a frame that runs in tiles cannot be timed on the device"); }

}  // namespace

void PiecewiseRunner::queue(Submission& work, std::span<const Argument> inputs,
                            std::span<const Argument> outputs) const {
  const auto stand_in = [&](const View& view) {
    return work.borrow(program().storages[view.storage].bytes());
  };
  std::vector<PitchedMemory> sources;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::optional<PitchedMemory> rows = dense_rows_of(inputs[i]);
    if (!rows) {
      const Location copy = stand_in(program().inputs[i]);
      work.copy_in(copy, inputs[i]);
      rows = dense_rows(copy);
    }
    sources.push_back(*rows);
  }
  // An output that is also an input must not change while tiles still read it.
  std::vector<PitchedMemory> targets;
  std::map<std::size_t, Location> late_outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<PitchedMemory> rows = dense_rows_of(outputs[i]);
    const bool is_direct = rows && std::ranges::count(sources, rows->handle, &PitchedMemory::handle) == 0;
    targets.push_back(is_direct ? *rows : dense_rows(late_outputs[i] = stand_in(program().outputs[i])));
  }
  QueueSink sink(work.commands());
  emit(sink, sources, targets);
  for (const auto& [index, location] : late_outputs) work.copy_out(outputs[index], location);
}

Course PiecewiseRunner::course(Backend& backend) const {
  Course course;
  const auto allocate = [&](const std::vector<View>& ports, std::vector<Location>& locations) {
    std::vector<PitchedMemory> rows;
    for (const View& view : ports) {
      course.buffers.push_back(backend.allocate(program().storages[view.storage].bytes()));
      locations.push_back({course.buffers.back().get()});
      rows.push_back(dense_rows(locations.back()));
    }
    return rows;
  };
  const std::vector<PitchedMemory> inputs = allocate(program().inputs, course.inputs);
  const std::vector<PitchedMemory> outputs = allocate(program().outputs, course.outputs);
  CourseSink sink(course);
  emit(sink, inputs, outputs);
  return course;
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
