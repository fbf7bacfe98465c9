#include "runtime/tiles/division.h"

#include <algorithm>
#include <set>
#include <utility>

#include "passes/precision.h"
#include "runtime/tiles/folds.h"

namespace impasto::tiles {
namespace {

/// A constant that is larger has the picture's size, most likely, and each tile gets only its own part.
constexpr std::int64_t kMaxConstantElements = 1 << 14;
constexpr double kFlopsPerElementMoved = 32;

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

double work_of(const Primitive& primitive) {
  double elements = 0;
  for (const std::vector<const View*>& views : {inputs_of(primitive), outputs_of(primitive)}) {
    for (const View* view : views) elements += static_cast<double>(distinct_count(*view));
  }
  return flop_count(primitive) + kFlopsPerElementMoved * elements;
}

Division::Division(Program lowered, std::size_t small_bytes, DataType total_type)
    : program_(std::move(lowered)), total_type_(total_type) {
  append_steps(needed_steps(program_));
  writers_.resize(program_.storages.size());
  for (int step = 0; step < std::ssize(program_.steps); ++step) {
    for (const View* output : outputs_of(program_.steps[step].primitive)) writers_[output->storage] = step;
  }
  for (const Storage& storage : program_.storages) stored_types_.push_back(storage.type);
  assign_roles(small_bytes);
  find_passes();
}

/// A reduction of statistics, as of a group's channel means, is no fold: each tile can afford all of it.
void Division::append_steps(std::vector<Step> steps) {
  const auto is_statistic = [&](const View* view) {
    return program_.is_constant(*view) || is_statistic_[view->storage];
  };
  const auto is_small = [](const View* view) { return view->count() <= kMaxConstantElements; };
  is_statistic_.resize(program_.storages.size());
  for (Step& step : steps) {
    const std::vector<const View*> inputs = inputs_of(std::as_const(step.primitive));
    const bool reads_statistics =
        std::ranges::all_of(inputs, is_statistic) && std::ranges::all_of(inputs, is_small);
    const bool has_one_result = outputs_of(step.primitive).size() == 1;  // Only a fold may have more.
    const bool folds = !(reads_statistics && has_one_result) && is_fold(step.primitive);
    const std::size_t first = program_.steps.size();
    if (folds) {
      append_with_totals(program_, std::move(step), total_type_);
    } else if (wraps_once(step.primitive)) {
      append_as_joins(program_, std::get<Pad>(step.primitive), step.name);
    } else {
      program_.steps.push_back(std::move(step));
    }
    is_fold_.resize(program_.steps.size());
    if (folds) is_fold_[first] = true;
    is_statistic_.resize(program_.storages.size());
    for (const Step& added : std::span(program_.steps).subspan(first)) {
      for (const View* output : outputs_of(added.primitive))
        is_statistic_[output->storage] = (folds || reads_statistics) && is_small(output);
    }
  }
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
  for (std::size_t index = 0; index < program_.steps.size(); ++index) {
    const Step& step = program_.steps[index];
    const View* result = outputs_of(step.primitive)[0];
    bool shrinks = false;
    for (const View* input : inputs_of(step.primitive)) {
      if (program_.is_constant(*input)) {
        const bool is_large = program_.storages[input->storage].count > kMaxConstantElements;
        assign(*input, is_large ? Role::Given : Role::SmallConstant);
        continue;
      }
      shrinks = shrinks || (is_small(result) && !is_small(input));
      if (is_small(input) && !is_small(result) && roles_[input->storage] == Role::InTiles)
        roles_[input->storage] = Role::Kept;
    }
    for (const View* output : outputs_of(step.primitive))
      assign(*output, shrinks || is_fold_[index] ? Role::Kept : Role::InTiles);
  }
}

void Division::find_passes() {
  std::vector<int> earliest(program_.storages.size());  // The first pass that can compute each.
  std::vector<Goal> outputs;
  const auto add = [&](int pass, Goal goal) {
    passes_.resize(std::max<std::size_t>(passes_.size(), pass + 1));
    goal.pass = pass;
    passes_[pass].push_back(std::move(goal));
  };
  for (int step = 0; step < std::ssize(program_.steps); ++step) {
    const Primitive& primitive = program_.steps[step].primitive;
    int pass = 0;
    for (const View* input : inputs_of(primitive))
      pass = std::max(pass, earliest[input->storage] + int{roles_[input->storage] == Role::Kept});
    for (const View* output : outputs_of(primitive)) earliest[output->storage] = pass;
    const StorageId result = result_of(step);
    const bool folds = is_fold_[step];
    Goal goal{step, folds, folds ? domain_of(primitive).shape : grids_[result].shape()};
    if (roles_[result] == Role::Kept) {
      add(pass, std::move(goal));
    } else if (is_output(result)) {
      outputs.push_back(std::move(goal));
    }
  }
  // Outputs come as late as anything, since a later pass would compute all that they need again.
  const int last = static_cast<int>(passes_.size()) - 1;
  for (const Goal& goal : outputs) add(std::max(earliest[result_of(goal.step)], last), goal);
}

std::vector<int> Division::trace(int pass, const std::function<bool(StorageId)>& enters) const {
  std::vector<int> steps;
  std::vector<bool> is_met(program_.steps.size());
  const auto meet = [&](int step) {
    if (!is_met[step]) steps.push_back(step);
    is_met[step] = true;
  };
  for (const Goal& goal : passes_[pass]) meet(goal.step);
  for (std::size_t next = 0; next < steps.size();) {
    for (const View* input : inputs_of(program_.steps[steps[next++]].primitive)) {
      if (enters(input->storage)) meet(writers_[input->storage]);
    }
  }
  return steps;
}

/// A step runs in the first pass that needs it, which leaves chains that fuse in one piece.
void Division::keep_maps(bool as_halves) {
  first_passes_.assign(program_.storages.size(), -1);
  for (int pass = 0; pass < std::ssize(passes_); ++pass) {
    std::set<int> repeated;  // The steps of earlier passes whose results this one needs.
    const std::vector<int> steps = trace(pass, [&](StorageId storage) {
      if (roles_[storage] != Role::InTiles) return false;
      if (first_passes_[storage] < 0) first_passes_[storage] = pass;
      if (first_passes_[storage] < pass) repeated.insert(writers_[storage]);
      return first_passes_[storage] == pass;
    });
    // An output has memory already, so keeping it costs nothing.
    for (const int step : steps) {
      const StorageId storage = result_of(step);
      if (roles_[storage] != Role::InTiles || !is_output(storage)) continue;
      first_passes_[storage] = pass;
      keep_map(storage);
    }
    for (const int step : repeated) {
      if (!is_cheap_to_repeat(result_of(step))) keep_map(result_of(step));
    }
  }
  if (!as_halves) return;
  Program halved = program_;
  store_activations_as_fp16(halved, 0);
  for (const KeptMap& map : maps()) stored_types_[map.storage] = halved.storages[map.storage].type;
}

/// Whether a few light steps give it from no more bytes than it has itself, as a norm's factors do from the
/// map that is kept for them.
bool Division::is_cheap_to_repeat(StorageId storage) const {
  constexpr double kMaxWorkPerElement = 8 * kFlopsPerElementMoved;
  double work = 0;
  std::size_t bytes = 0;
  std::set<StorageId> met;
  for (std::vector<StorageId> pending{storage}; !pending.empty();) {
    const StorageId next = pending.back();
    pending.pop_back();
    if (is_statistic_[next] || roles_[next] == Role::SmallConstant || !met.insert(next).second) continue;
    if (roles_[next] == Role::InTiles) {
      const Primitive& primitive = program_.steps[writers_[next]].primitive;
      work += work_of(primitive);
      for (const View* input : inputs_of(primitive)) pending.push_back(input->storage);
    } else {
      bytes += program_.storages[next].bytes();
    }
    const Storage& own = program_.storages[storage];
    if (bytes > own.bytes() || work > kMaxWorkPerElement * static_cast<double>(own.count)) return false;
  }
  return true;
}

void Division::keep_map(StorageId storage) {
  const int pass = first_passes_[storage];
  roles_[storage] = Role::Map;
  // An output is a goal already. In its own pass it stays one, and there it may lead the cut.
  const auto is_own = [&](const Goal& goal) { return goal.step == writers_[storage]; };
  if (std::ranges::any_of(passes_[pass], is_own)) return;
  for (std::vector<Goal>& goals : passes_) std::erase_if(goals, is_own);
  passes_[pass].push_back(
      {.step = writers_[storage], .domain = grids_[storage].shape(), .pass = pass, .follows = true});
}

bool Division::is_output(StorageId storage) const {
  return std::ranges::count(program_.outputs, storage, &View::storage) > 0;
}

bool Division::is_computed_in(int pass, StorageId storage) const {
  return roles_[storage] == Role::InTiles || (roles_[storage] == Role::Map && first_passes_[storage] == pass);
}

std::vector<KeptMap> Division::maps() const {
  std::vector<int> last_passes(roles_.size());
  for (int pass = 0; pass < std::ssize(passes_); ++pass) {
    trace(pass, [&](StorageId storage) {
      last_passes[storage] = pass;
      return is_computed_in(pass, storage);
    });
  }
  std::vector<KeptMap> maps;
  for (StorageId id = 0; id < std::ssize(roles_); ++id) {
    if (roles_[id] == Role::Map && !is_output(id)) maps.push_back({id, first_passes_[id], last_passes[id]});
  }
  return maps;
}

double Division::program_work() const {
  double work = 0;
  for (const Step& step : program_.steps) work += work_of(step.primitive);
  return work;
}

double Division::work_of_passes() const {
  double work = 0;
  for (int pass = 0; pass < std::ssize(passes_); ++pass) {
    for (const int step : trace(pass, [&](StorageId storage) { return is_computed_in(pass, storage); }))
      work += work_of(program_.steps[step].primitive);
  }
  return work;
}

std::size_t Division::kept_bytes() const {
  std::size_t bytes = 0;
  for (std::size_t id = 0; id < roles_.size(); ++id)
    bytes += roles_[id] == Role::Kept ? program_.storages[id].bytes() : 0;
  return bytes;
}

}  // namespace impasto::tiles
