#include "runtime/tiles/division.h"

#include <algorithm>
#include <utility>

#include "runtime/tiles/folds.h"

namespace impasto::tiles {
namespace {

/// A constant that is larger has the picture's size, most likely, and each tile gets only its own part.
constexpr std::int64_t kMostConstantElements = 1 << 14;

std::vector<Step> needed_steps(Program& program) {
  std::vector<bool> is_needed(program.storages.size());
  for (const View& output : program.outputs) is_needed[output.storage] = true;
  std::vector<Step> steps;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const auto needed = [&](const View* view) -> bool { return is_needed[view->storage]; };
    if (std::ranges::none_of(outputs_of(step->primitive), needed)) continue;
    for (const View* input : inputs_of(step->primitive)) is_needed[input->storage] = true;
    steps.push_back(std::move(*step));
  }
  program.steps.clear();
  std::ranges::reverse(steps);
  return steps;
}

bool wraps_once(const Primitive& primitive) {
  const auto* pad = std::get_if<Pad>(&primitive);
  if (pad == nullptr || pad->border != Border::Wrap) return false;
  for (int axis = 0; axis < pad->input.rank(); ++axis) {
    const std::int64_t extent = pad->input.shape[axis];
    if (pad->before[axis] > extent || pad->output.shape[axis] - pad->before[axis] > 2 * extent) return false;
  }
  return true;
}

/// As joins, so that a tile at one edge reads a strip of the opposite one, and not all that lies between.
void append_as_joins(Program& program, const Pad& pad, const std::string& name) {
  View padded = pad.input;
  for (int axis = 0; axis < padded.rank(); ++axis) {
    const std::int64_t extent = padded.shape[axis];
    const std::int64_t before = pad.before[axis];
    const std::int64_t after = pad.output.shape[axis] - before - extent;
    if (before + after == 0) continue;
    Concat join{{cut(padded, axis, {extent - before, extent}), padded, cut(padded, axis, {0, after})}, axis};
    std::erase_if(join.inputs, [](const View& part) { return part.count() == 0; });
    Shape shape = padded.shape;
    shape[axis] += before + after;
    padded = join.output = shape == pad.output.shape
                               ? pad.output
                               : program.allocate(padded.type, shape, memory_order(pad.output));
    program.steps.push_back({std::move(join), name});
  }
}

}  // namespace

Division::Division(Program lowered, std::size_t small_bytes) : program_(std::move(lowered)) {
  for (Step& step : needed_steps(program_)) {
    if (is_fold(step.primitive)) {
      append_with_totals(program_, std::move(step));
    } else if (wraps_once(step.primitive)) {
      append_as_joins(program_, std::get<Pad>(step.primitive), step.name);
    } else {
      program_.steps.push_back(std::move(step));
    }
  }
  assign_roles(small_bytes);
  find_passes();
}

void Division::assign_roles(std::size_t small_bytes) {
  roles_.resize(program_.storages.size());
  grids_.resize(program_.storages.size());
  const auto assign = [&](const View& view, Role role) {
    if (!grids_[view.storage].shape().empty() || view.count() == 0) return;
    roles_[view.storage] = role;
    grids_[view.storage] = Grid(view, program_.storages[view.storage].count);
  };
  const auto is_small = [&](const View* view) {
    return program_.storages[view->storage].bytes() <= small_bytes;
  };
  for (const View& input : program_.inputs) assign(input, Role::Given);
  for (const Step& step : program_.steps) {
    const View* result = outputs_of(step.primitive)[0];
    bool shrinks = false;
    for (const View* input : inputs_of(step.primitive)) {
      if (program_.is_constant(*input)) {
        const bool is_large = program_.storages[input->storage].count > kMostConstantElements;
        assign(*input, is_large ? Role::Given : Role::SmallConstant);
        continue;
      }
      shrinks = shrinks || (is_small(result) && !is_small(input));
      if (is_small(input) && !is_small(result) && roles_[input->storage] == Role::InTiles)
        roles_[input->storage] = Role::Kept;
    }
    for (const View* output : outputs_of(step.primitive))
      assign(*output, shrinks || is_fold(step.primitive) ? Role::Kept : Role::InTiles);
  }
}

void Division::find_passes() {
  std::vector<int> earliest(program_.storages.size());  // The first pass that can compute each.
  std::vector<Goal> outputs;
  const auto result_of = [&](int step) { return outputs_of(program_.steps[step].primitive)[0]->storage; };
  const auto add = [&](int pass, Goal goal) {
    passes_.resize(std::max<std::size_t>(passes_.size(), pass + 1));
    passes_[pass].push_back(std::move(goal));
  };
  for (int step = 0; step < std::ssize(program_.steps); ++step) {
    const Primitive& primitive = program_.steps[step].primitive;
    int pass = 0;
    for (const View* input : inputs_of(primitive))
      pass = std::max(pass, earliest[input->storage] + int{roles_[input->storage] == Role::Kept});
    for (const View* output : outputs_of(primitive)) earliest[output->storage] = pass;
    const StorageId result = result_of(step);
    const bool folds = is_fold(primitive);
    Goal goal{step, folds, folds ? domain_of(primitive).shape : grids_[result].shape()};
    if (roles_[result] == Role::Kept) {
      add(pass, std::move(goal));
    } else if (std::ranges::count(program_.outputs, result, &View::storage) > 0) {
      outputs.push_back(std::move(goal));
    }
  }
  // Outputs come as late as anything, since a later pass would compute all that they need again.
  const int last = static_cast<int>(passes_.size()) - 1;
  for (const Goal& goal : outputs) add(std::max(earliest[result_of(goal.step)], last), goal);
}

std::size_t Division::kept_bytes() const {
  std::size_t bytes = 0;
  for (std::size_t id = 0; id < roles_.size(); ++id)
    bytes += roles_[id] == Role::Kept ? program_.storages[id].bytes() : 0;
  return bytes;
}

}  // namespace impasto::tiles
