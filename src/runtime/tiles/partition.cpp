#include "runtime/tiles/partition.h"

#include <algorithm>
#include <set>
#include <utility>

#include "passes/precision.h"
#include "runtime/tiles/global_reduction.h"

namespace impasto::tiles {
namespace {

/// A larger constant probably has the size of the image, so each tile loads only its own part of it.
constexpr std::int64_t kMaxConstantElements = 1 << 14;
constexpr double kFlopsPerElementMoved = 32;

/// Takes the steps out of `program`, and returns those that its outputs depend on (dead code elimination).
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

/// Returns whether `primitive` is a circular padding that adds at most one period on each side.
bool wraps_once(const Primitive& primitive) {
  const auto* pad = std::get_if<Pad>(&primitive);
  if (pad == nullptr || pad->border != Border::Wrap) return false;
  for (int axis = 0; axis < pad->input.rank(); ++axis) {
    const std::int64_t extent = pad->input.shape[axis];
    if (pad->before[axis] > extent || pad->output.shape[axis] - pad->before[axis] > 2 * extent) return false;
  }
  return true;
}

/// Appends a circular padding as concatenations, so that a tile at one edge reads only a strip at the
/// opposite edge, and not everything in between.
void append_as_concats(Program& program, const Pad& pad, const std::string& name) {
  View padded = pad.input;
  for (int axis = 0; axis < padded.rank(); ++axis) {
    const std::int64_t extent = padded.shape[axis];
    const std::int64_t before = pad.before[axis];
    const std::int64_t after = pad.output.shape[axis] - before - extent;
    if (before + after == 0) continue;
    Concat concat{{crop(padded, axis, {extent - before, extent}), padded, crop(padded, axis, {0, after})},
                  axis};
    std::erase_if(concat.inputs, [](const View& part) { return part.count() == 0; });
    Shape shape = padded.shape;
    shape[axis] += before + after;
    padded = concat.output = shape == pad.output.shape
                                 ? pad.output
                                 : program.allocate(padded.type, shape, memory_order(pad.output));
    program.steps.push_back({std::move(concat), name});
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

Partition::Partition(Program lowered, std::size_t small_bytes, DataType accumulator_type)
    : program_(std::move(lowered)), accumulator_type_(accumulator_type) {
  append_steps(needed_steps(program_));
  writers_.resize(program_.storages.size());
  for (int step = 0; step < std::ssize(program_.steps); ++step) {
    for (const View* output : outputs_of(program_.steps[step].primitive)) writers_[output->storage] = step;
  }
  for (const Storage& storage : program_.storages) stored_types_.push_back(storage.type);
  assign_roles(small_bytes);
  find_passes();
}

/// Appends the steps, and rewrites global reductions and circular paddings for tiling. A reduction of
/// statistics, such as of a group's channel means, is not treated as global, since each tile can afford to
/// compute all of it.
void Partition::append_steps(std::vector<Step> steps) {
  const auto is_statistic = [&](const View* view) {
    return program_.is_constant(*view) || is_statistic_[view->storage];
  };
  const auto is_small = [](const View* view) { return view->count() <= kMaxConstantElements; };
  is_statistic_.resize(program_.storages.size());
  for (Step& step : steps) {
    const std::vector<const View*> inputs = inputs_of(std::as_const(step.primitive));
    const bool reads_statistics =
        std::ranges::all_of(inputs, is_statistic) && std::ranges::all_of(inputs, is_small);
    // Only a global reduction may have several outputs.
    const bool has_one_result = outputs_of(step.primitive).size() == 1;
    const bool is_reduction = !(reads_statistics && has_one_result) && is_global_reduction(step.primitive);
    const std::size_t first = program_.steps.size();
    if (is_reduction) {
      append_with_accumulators(program_, std::move(step), accumulator_type_);
    } else if (wraps_once(step.primitive)) {
      append_as_concats(program_, std::get<Pad>(step.primitive), step.name);
    } else {
      program_.steps.push_back(std::move(step));
    }
    is_global_reduction_.resize(program_.steps.size());
    if (is_reduction) is_global_reduction_[first] = true;
    is_statistic_.resize(program_.storages.size());
    for (const Step& added : std::span(program_.steps).subspan(first)) {
      for (const View* output : outputs_of(added.primitive))
        is_statistic_[output->storage] = (is_reduction || reads_statistics) && is_small(output);
    }
  }
}

void Partition::assign_roles(std::size_t small_bytes) {
  roles_.resize(program_.storages.size());
  layouts_.resize(program_.storages.size());
  const auto assign = [&](const View& view, Role role) {
    if (!layouts_[view.storage].shape().empty() || view.count() == 0) return;
    roles_[view.storage] = role;
    layouts_[view.storage] = StorageLayout(view, program_.storages[view.storage].count);
  };
  const auto is_small = [&](const View* view) {
    return program_.storages[view->storage].bytes() <= small_bytes;
  };
  for (const View& input : program_.inputs) assign(input, Role::External);
  for (std::size_t index = 0; index < program_.steps.size(); ++index) {
    const Step& step = program_.steps[index];
    const View* result = outputs_of(step.primitive)[0];
    bool shrinks = false;
    for (const View* input : inputs_of(step.primitive)) {
      if (program_.is_constant(*input)) {
        const bool is_large = program_.storages[input->storage].count > kMaxConstantElements;
        assign(*input, is_large ? Role::External : Role::SmallConstant);
        continue;
      }
      shrinks = shrinks || (is_small(result) && !is_small(input));
      if (is_small(input) && !is_small(result) && roles_[input->storage] == Role::PerTile)
        roles_[input->storage] = Role::Resident;
    }
    for (const View* output : outputs_of(step.primitive))
      assign(*output, shrinks || is_global_reduction_[index] ? Role::Resident : Role::PerTile);
  }
}

void Partition::find_passes() {
  // For each storage, the first pass that can compute it.
  std::vector<int> earliest(program_.storages.size());
  std::vector<PassOutput> outputs;
  const auto add = [&](int pass, PassOutput pass_output) {
    passes_.resize(std::max<std::size_t>(passes_.size(), pass + 1));
    pass_output.pass = pass;
    passes_[pass].push_back(std::move(pass_output));
  };
  for (int step = 0; step < std::ssize(program_.steps); ++step) {
    const Primitive& primitive = program_.steps[step].primitive;
    int pass = 0;
    for (const View* input : inputs_of(primitive))
      pass = std::max(pass, earliest[input->storage] + int{roles_[input->storage] == Role::Resident});
    for (const View* output : outputs_of(primitive)) earliest[output->storage] = pass;
    const StorageId result = result_of(step);
    const bool is_reduction = is_global_reduction_[step];
    PassOutput pass_output{step, is_reduction,
                           is_reduction ? domain_of(primitive).shape : layouts_[result].shape()};
    if (roles_[result] == Role::Resident) {
      add(pass, std::move(pass_output));
    } else if (is_output(result)) {
      outputs.push_back(std::move(pass_output));
    }
  }
  // The program's outputs are computed no earlier than the last pass, since a later pass would recompute
  // everything that they need.
  const int last = static_cast<int>(passes_.size()) - 1;
  for (const PassOutput& pass_output : outputs)
    add(std::max(earliest[result_of(pass_output.step)], last), pass_output);
}

std::vector<int> Partition::trace(int pass, const std::function<bool(StorageId)>& follows) const {
  std::vector<int> steps;
  std::vector<bool> is_visited(program_.steps.size());
  const auto visit = [&](int step) {
    if (!is_visited[step]) steps.push_back(step);
    is_visited[step] = true;
  };
  for (const PassOutput& pass_output : passes_[pass]) visit(pass_output.step);
  for (std::size_t next = 0; next < steps.size();) {
    for (const View* input : inputs_of(program_.steps[steps[next++]].primitive)) {
      if (follows(input->storage)) visit(writers_[input->storage]);
    }
  }
  return steps;
}

/// Each step runs in the first pass that needs it, which keeps fusable sequences of steps together.
void Partition::cache_maps(bool as_fp16) {
  first_passes_.assign(program_.storages.size(), -1);
  for (int pass = 0; pass < std::ssize(passes_); ++pass) {
    std::set<int> recomputed;  // The steps of earlier passes whose results this one needs.
    const std::vector<int> steps = trace(pass, [&](StorageId storage) {
      if (roles_[storage] != Role::PerTile) return false;
      if (first_passes_[storage] < 0) first_passes_[storage] = pass;
      if (first_passes_[storage] < pass) recomputed.insert(writers_[storage]);
      return first_passes_[storage] == pass;
    });
    // An output already has memory, so caching it is free.
    for (const int step : steps) {
      const StorageId storage = result_of(step);
      if (roles_[storage] != Role::PerTile || !is_output(storage)) continue;
      first_passes_[storage] = pass;
      cache_map(storage);
    }
    for (const int step : recomputed) {
      if (!is_cheap_to_recompute(result_of(step))) cache_map(result_of(step));
    }
  }
  if (!as_fp16) return;
  Program fp16_program = program_;
  store_activations_as_fp16(fp16_program, 0);
  for (const CachedMap& map : maps()) stored_types_[map.storage] = fp16_program.storages[map.storage].type;
}

/// Returns whether a few light steps recompute `storage` from no more bytes than it has itself. An example is
/// applying a norm's scale and shift to the norm's cached input.
bool Partition::is_cheap_to_recompute(StorageId storage) const {
  constexpr double kMaxWorkPerElement = 8 * kFlopsPerElementMoved;
  double work = 0;
  std::size_t bytes = 0;
  std::set<StorageId> visited;
  for (std::vector<StorageId> pending{storage}; !pending.empty();) {
    const StorageId next = pending.back();
    pending.pop_back();
    if (is_statistic_[next] || roles_[next] == Role::SmallConstant || !visited.insert(next).second) continue;
    if (roles_[next] == Role::PerTile) {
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

void Partition::cache_map(StorageId storage) {
  const int pass = first_passes_[storage];
  roles_[storage] = Role::Cached;
  // An output of the program is already a pass output. If it is in this pass, it stays as it is, and may
  // determine the tile grid.
  const auto is_own = [&](const PassOutput& pass_output) { return pass_output.step == writers_[storage]; };
  if (std::ranges::any_of(passes_[pass], is_own)) return;
  for (std::vector<PassOutput>& pass_outputs : passes_) std::erase_if(pass_outputs, is_own);
  passes_[pass].push_back(
      {.step = writers_[storage], .domain = layouts_[storage].shape(), .pass = pass, .is_byproduct = true});
}

bool Partition::is_output(StorageId storage) const {
  return std::ranges::count(program_.outputs, storage, &View::storage) > 0;
}

bool Partition::is_computed_in(int pass, StorageId storage) const {
  return roles_[storage] == Role::PerTile ||
         (roles_[storage] == Role::Cached && first_passes_[storage] == pass);
}

std::vector<CachedMap> Partition::maps() const {
  std::vector<int> last_passes(roles_.size());
  for (int pass = 0; pass < std::ssize(passes_); ++pass) {
    trace(pass, [&](StorageId storage) {
      last_passes[storage] = pass;
      return is_computed_in(pass, storage);
    });
  }
  std::vector<CachedMap> maps;
  for (StorageId id = 0; id < std::ssize(roles_); ++id) {
    if (roles_[id] == Role::Cached && !is_output(id))
      maps.push_back({id, first_passes_[id], last_passes[id]});
  }
  return maps;
}

double Partition::program_work() const {
  double work = 0;
  for (const Step& step : program_.steps) work += work_of(step.primitive);
  return work;
}

double Partition::work_of_passes() const {
  double work = 0;
  for (int pass = 0; pass < std::ssize(passes_); ++pass) {
    for (const int step : trace(pass, [&](StorageId storage) { return is_computed_in(pass, storage); }))
      work += work_of(program_.steps[step].primitive);
  }
  return work;
}

std::size_t Partition::resident_bytes() const {
  std::size_t bytes = 0;
  for (std::size_t id = 0; id < roles_.size(); ++id)
    bytes += roles_[id] == Role::Resident ? program_.storages[id].bytes() : 0;
  return bytes;
}

}  // namespace impasto::tiles
