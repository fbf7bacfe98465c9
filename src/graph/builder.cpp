#include "graph/builder.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "graph/folding.h"

namespace impasto {
namespace {

/// Each frame is compared with the pinned inputs, and a change makes a new plan.
constexpr std::int64_t kMaxPinnedElements = 4096;
constexpr std::int64_t kMaxComputedBytes = std::int64_t{1} << 30;
/// The evaluator is slow. Longer steps are left to the device, even if their inputs are constant.
constexpr double kMaxEvaluatedFlops = 1 << 30;
/// Likewise. A chain of them can double a constant until it is absurd, and must not fill the memory first.
constexpr std::int64_t kMaxJoinedElements = 1 << 24;

bool is_quick(const Primitive& primitive) {
  if (const auto* concat = std::get_if<Concat>(&primitive))
    return concat->output.count() <= kMaxJoinedElements;
  return std::holds_alternative<Elementwise>(primitive) || flop_count(primitive) <= kMaxEvaluatedFlops;
}

bool is_empty(const View* view) { return view->count() == 0; }

}  // namespace

Builder::Builder(Evaluator evaluate, int planar_channel_limit, Purpose purpose)
    : evaluate_(std::move(evaluate)), planar_channel_limit_(planar_channel_limit), purpose_(purpose) {}

Value Builder::add_input(std::string name, DataType type, const Shape& shape, const Tensor* value) {
  Value input = allocate(type, shape);
  inputs_[input.storage] = {static_cast<int>(program_.inputs.size()), std::move(name), value};
  program_.inputs.push_back(input);
  return input;
}

void Builder::add_output(const Value& value, DataType type) {
  const auto shares_storage = [&](const View& output) { return output.storage == value.storage; };
  if (value.type == type && is_dense(value) && program_.is_whole(value) && writers_.contains(value.storage) &&
      std::ranges::none_of(program_.outputs, shares_storage)) {
    program_.outputs.push_back({value.storage, type, 0, value.shape, dense_strides(value.shape)});
    return;
  }
  const View output = allocate(type, value.shape);
  if (output.count() > 0) append(Elementwise{.inputs = {value}, .output = output});
  program_.outputs.push_back(output);
}

Value Builder::run_number() {
  if (!std::exchange(program_.counts_runs, true)) add_input("random numbers", DataType::Int64, {}, nullptr);
  return {program_.inputs.back(), this};
}

void Builder::note(const std::string& text) {
  if (std::ranges::count(program_.notes, text) == 0) program_.notes.push_back(text);
}

Program Builder::finish() && {
  std::vector<Storage> kept;
  std::vector<StorageId> new_ids(program_.storages.size(), -1);
  const auto keep = [&](View& view) {
    if (new_ids[view.storage] < 0) {
      new_ids[view.storage] = static_cast<StorageId>(kept.size());
      kept.push_back(std::move(program_.storages[view.storage]));
    }
    view.storage = new_ids[view.storage];
  };
  for (View& input : program_.inputs) keep(input);
  for (Step& step : program_.steps) {
    for (View* input : inputs_of(step.primitive)) keep(*input);
    for (View* output : outputs_of(step.primitive)) keep(*output);
  }
  for (View& output : program_.outputs) keep(output);
  program_.storages = std::move(kept);
  std::ranges::sort(program_.pinned_inputs);
  return std::move(program_);
}

Value Builder::allocate(DataType type, const Shape& shape, const AxisOrder& order) {
  View view = program_.allocate(type, shape, order);
  memory_.push_back(nullptr);
  return {std::move(view), this};
}

void Builder::emit(Primitive primitive) {
  const std::vector<View*> inputs = inputs_of(primitive);
  const std::vector<View*> outputs = outputs_of(primitive);
  if (is_empty(outputs[0])) {
    for (const View* output : outputs) hold(output->storage, Tensor(output->type, {0}));
  } else if (std::ranges::any_of(inputs, is_empty)) {
    fail("an input is empty");
  } else if (std::ranges::all_of(inputs, [&](const View* input) { return is_constant(*input); }) &&
             is_quick(primitive)) {
    evaluate(primitive);
  } else {
    return append(std::move(primitive));
  }
  for (const View* output : outputs)
    program_.storages[output->storage].constant = host_values_[output->storage];
}

Value Builder::constant(const Tensor& tensor) {
  Value value = allocate(tensor.type(), tensor.shape());
  memory_.back() = program_.storages.back().constant.emplace(tensor).bytes().data();
  return value;
}

Tensor Builder::new_tensor(DataType type, const Shape& shape) {
  computed_bytes_ += element_count(shape) * static_cast<std::int64_t>(size_of(type));
  if (computed_bytes_ > kMaxComputedBytes) {
    fail("the constants that the model computes would take {} MB; the limit is {} MB", computed_bytes_ >> 20,
         kMaxComputedBytes >> 20);
  }
  return {type, shape};
}

Value Builder::known(const Value& value) {
  if (is_constant(value)) return value;
  for (const int step : steps_behind(value.storage)) {
    const Primitive& primitive = program_.steps[step].primitive;
    if (flop_count(primitive) > kMaxEvaluatedFlops) fail("its shape or weights take too long to compute");
    evaluate(primitive);
  }
  Value result = value;
  result.storage = constant(host_values_.at(value.storage)).storage;
  return result;
}

AxisOrder Builder::image_order(std::int64_t channels) const {
  if (channels <= planar_channel_limit_) return {Batch, Channel, Row, Column};
  return {Batch, Row, Column, Channel};
}

Value Builder::interleaved(const Value& image) {
  if (image.strides[Channel] == 1) return image;
  for (auto [entry, end] = interleaved_.equal_range(image.storage); entry != end; ++entry) {
    if (entry->second.first == image) return image.with(entry->second.second);
  }
  Value copy = allocate(image.type, image.shape);
  emit(Elementwise{.inputs = {image}, .output = copy});
  interleaved_.emplace(image.storage, std::pair<View, View>(image, copy));
  return copy;
}

void Builder::append(Primitive primitive) {
  for (const View* output : outputs_of(primitive))
    writers_[output->storage] = static_cast<int>(program_.steps.size());
  program_.steps.push_back({std::move(primitive), step_name_});
}

void Builder::evaluate(const Primitive& primitive) {
  for (const View* output : outputs_of(primitive))
    hold(output->storage, new_tensor(output->type, {output->count()}));
  const auto* map = std::get_if<Elementwise>(&primitive);
  if (map == nullptr || !fold_in_lines(*map, memory_)) evaluate_(primitive, memory_);
}

void Builder::hold(StorageId storage, Tensor tensor) {
  memory_[storage] = tensor.bytes().data();
  host_values_[storage] = std::move(tensor);
}

void Builder::pin(const Input& input, StorageId storage) {
  if (program_.counts_runs && storage == program_.inputs.back().storage)
    fail("its shape or weights depend on random numbers");
  const Storage& elements = program_.storages[storage];
  if (elements.count > kMaxPinnedElements) {
    fail("its shape or weights depend on the values in the input {:?}, which has more than {} elements",
         input.name, kMaxPinnedElements);
  }
  if (input.value == nullptr)
    fail("its shape or weights depend on the values in the input {:?}, which must be in host memory",
         input.name);
  // A copy, for the program may keep it as a constant while the caller changes the input.
  Tensor copy(elements.type, {elements.count});
  std::ranges::copy(input.value->bytes(), copy.bytes().begin());
  hold(storage, std::move(copy));
  program_.pinned_inputs.push_back(input.index);
}

/// The steps still to evaluate before the storage is known, in order. Pins the inputs that they read.
std::vector<int> Builder::steps_behind(StorageId storage) {
  std::set<int> steps;
  for (std::vector<StorageId> pending{storage}; !pending.empty();) {
    const StorageId next = pending.back();
    pending.pop_back();
    if (program_.storages[next].constant || host_values_.contains(next)) continue;
    if (const auto input = inputs_.find(next); input != inputs_.end()) {
      pin(input->second, next);
    } else if (const int step = writers_.at(next); steps.insert(step).second) {
      for (const View* view : inputs_of(program_.steps[step].primitive)) pending.push_back(view->storage);
    }
  }
  return {steps.begin(), steps.end()};
}

}  // namespace impasto
