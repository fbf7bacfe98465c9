#include "graph/constant_folder.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/resource_error.h"
#include "graph/fast_folding.h"
#include "graph/value_numbering.h"

namespace impasto {
namespace {

constexpr std::int64_t kMaxComputedBytes = std::int64_t{1} << 30;
/// The host evaluator is slow, so steps with more FLOPs run on the device even if their inputs are constant.
constexpr double kMaxEvaluatedFlops = 1 << 30;
/// Steps on at most this many elements are shape arithmetic. They are evaluated at once, so that equal
/// results get the same value number however they were computed.
constexpr std::int64_t kShapeElements = 16;
/// An intermediate result of at most this many elements is not worth freeing.
constexpr std::int64_t kSmallElements = 4096;
/// The limits on `Entry::growth`, for one folded constant and for all together. A larger constant is left to
/// the device, where it takes one pass. The host would take seconds and hold the result twice.
constexpr std::int64_t kMaxGrowth = 1 << 23;
constexpr std::int64_t kMaxTotalGrowth = 1 << 25;

bool is_cheap_to_evaluate(const Primitive& primitive) {
  return std::holds_alternative<Elementwise>(primitive) || flop_count(primitive) <= kMaxEvaluatedFlops;
}

void check_computed_bytes(std::int64_t bytes) {
  if (bytes <= kMaxComputedBytes) return;
  fail_for_resources("the constants that the model computes would take {} MB; the limit is {} MB",
                     bytes >> 20, kMaxComputedBytes >> 20);
}

bool have_equal_bytes(const Tensor& a, const Tensor& b) {
  return a.bytes().data() == b.bytes().data() || a.count() == 0 ||
         std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
}

}  // namespace

ConstantFolder::ConstantFolder(Program& program, Evaluator evaluate, InputReader read_input)
    : program_(program), evaluate_(std::move(evaluate)), read_input_(std::move(read_input)) {}

View ConstantFolder::allocate(DataType type, const Shape& shape, const AxisOrder& order) {
  View view = program_.allocate(type, shape, order);
  entries_.push_back({.canonical = view.storage});
  memory_.push_back(nullptr);
  return view;
}

StorageId ConstantFolder::intern(const Tensor& elements) {
  const auto [number, is_new] = tensor_numbers_.try_emplace(value_key(elements), entries_.size());
  if (!is_new && have_equal_bytes(*entries_[number->second].elements, elements)) return number->second;
  const StorageId storage = allocate(elements.type(), elements.shape()).storage;
  define(storage, elements);
  return storage;
}

Tensor ConstantFolder::new_tensor(DataType type, const Shape& shape) {
  const std::int64_t count = element_count(shape);
  if (count <= kShapeElements) return {type, shape};
  const std::int64_t bytes = count * static_cast<std::int64_t>(size_of(type));
  check_computed_bytes(*live_bytes_ + bytes);
  Tensor owner(type, shape);
  *live_bytes_ += bytes;
  const auto deleter = [owner, bytes, live_bytes = live_bytes_](void* /*data*/) { *live_bytes -= bytes; };
  return {type, shape, std::shared_ptr<void>(owner.bytes().data(), deleter)};
}

void ConstantFolder::add(Primitive primitive, const std::string& name) {
  use_canonical_inputs(primitive);
  const std::vector<View*> inputs = inputs_of(primitive);
  const std::vector<View*> outputs = outputs_of(primitive);
  const auto is_empty = [](const View* view) { return view->count() == 0; };
  if (is_empty(outputs[0])) {
    for (const View* output : outputs) define(output->storage, Tensor(output->type, {0}));
    return;
  }
  if (std::ranges::any_of(inputs, is_empty)) fail("an input is empty");
  const auto reads_constant = [&](const View* input) { return is_constant(input->storage); };
  if (!std::ranges::all_of(inputs, reads_constant) || !is_cheap_to_evaluate(primitive))
    return append(std::move(primitive), name);

  const StorageId result = outputs[0]->storage;
  if (std::optional<std::string> key = value_key(primitive)) {
    const auto [number, is_new] = step_numbers_.try_emplace(std::move(*key), result);
    entries_[result].canonical = entries_[number->second].canonical;
    if (!is_new) return;
  }
  const auto is_small_and_known = [&](const View* input) {
    return entries_[input->storage].elements && input->count() <= kShapeElements;
  };
  if (outputs.size() > 1 || outputs[0]->count() > kShapeElements ||
      !std::ranges::all_of(inputs, is_small_and_known))
    return defer(std::move(primitive), name);
  evaluate(primitive);
  const Tensor elements = *entries_[result].elements;
  entries_[result].canonical = intern(elements);
}

void ConstantFolder::add_to_device(Primitive primitive, const std::string& name) {
  use_canonical_inputs(primitive);
  append(std::move(primitive), name);
}

bool ConstantFolder::is_foldable(StorageId storage) const {
  const Entry& entry = entry_of(storage);
  return entry.is_constant && (entry.elements || entry.growth <= kMaxGrowth);
}

const Primitive* ConstantFolder::writer_of(StorageId storage) const {
  const int step = entry_of(storage).writer;
  return step < 0 ? nullptr : &program_.steps[step].primitive;
}

Tensor ConstantFolder::elements_of(StorageId storage) {
  storage = entries_[storage].canonical;
  if (!entries_[storage].is_kept) compute({&storage, 1});
  return *entries_[storage].elements;
}

FoldedTensor ConstantFolder::watch(StorageId storage) {
  Entry& entry = entries_[entries_[storage].canonical];
  if (!entry.watched)
    entry.watched = std::make_shared<std::optional<Tensor>>(entry.is_kept ? entry.elements : std::nullopt);
  return entry.watched;
}

void ConstantFolder::finish(Folding folding) {
  std::vector<bool> is_read(entries_.size());
  std::vector<bool> stays(program_.steps.size());
  std::vector<StorageId> folded;
  std::int64_t spare_growth = kMaxTotalGrowth;
  const auto can_fold = [&](const View* output) {
    const Entry& entry = entries_[output->storage];
    if (!entry.is_constant) return false;
    if (folding == Folding::None || !is_read[output->storage] || entry.elements) return true;
    const std::int64_t growth = program_.storages[output->storage].count - entry.source_elements;
    if (entry.growth > kMaxGrowth || growth > spare_growth) return false;
    spare_growth -= growth;
    return true;
  };
  for (std::size_t step = stays.size(); step-- > 0;) {
    const Primitive& primitive = program_.steps[step].primitive;
    stays[step] = !std::ranges::all_of(outputs_of(primitive), can_fold);
    if (!stays[step]) continue;
    for (const View* input : inputs_of(primitive)) is_read[input->storage] = true;
  }
  for (StorageId storage = 0; storage < std::ssize(entries_); ++storage) {
    const Entry& entry = entries_[storage];
    if (is_read[storage] && entry.is_constant && (entry.writer < 0 || !stays[entry.writer]))
      folded.push_back(storage);
  }

  if (folding != Folding::None) compute(folded);
  for (const StorageId id : folded) {
    Storage& storage = program_.storages[id];
    storage.constant = entries_[id].elements.value_or(Tensor());
  }
  std::vector<Step> steps;
  for (std::size_t step = 0; step < stays.size(); ++step) {
    if (stays[step]) steps.push_back(std::move(program_.steps[step]));
  }
  program_.steps = std::move(steps);
}

void ConstantFolder::define(StorageId storage, Tensor elements) {
  Entry& entry = entries_[storage];
  entry.is_constant = entry.is_kept = true;
  entry.source_elements = elements.count();
  hold(storage, std::move(elements));
}

void ConstantFolder::defer(Primitive primitive, const std::string& name) {
  std::set<StorageId> sources;
  for (const View* input : inputs_of(primitive)) sources.insert(input->storage);
  for (const View* output : outputs_of(primitive)) {
    Entry& entry = entries_[output->storage];
    const std::int64_t count = program_.storages[output->storage].count;
    for (const StorageId source : sources) {
      entry.source_elements = std::min(entry.source_elements + entries_[source].source_elements, count);
      entry.growth = std::max(entry.growth, entries_[source].growth);
    }
    if (const auto* conv = std::get_if<Convolution>(&primitive))
      entry.source_elements = std::min(entry.source_elements + conv->filter.extents().count(), count);
    entry.growth = std::max(entry.growth, count - entry.source_elements);
    entry.is_constant = true;
  }
  append(std::move(primitive), name);
}

void ConstantFolder::append(Primitive primitive, const std::string& name) {
  for (const View* output : outputs_of(primitive))
    entries_[output->storage].writer = static_cast<int>(program_.steps.size());
  program_.steps.push_back({std::move(primitive), name});
}

void ConstantFolder::use_canonical_inputs(Primitive& primitive) const {
  for (View* input : inputs_of(primitive)) input->storage = entries_[input->storage].canonical;
}

/// Computes and retains the `wanted` storages, and releases each intermediate result after its last reader.
void ConstantFolder::compute(std::span<const StorageId> wanted) {
  const std::vector<int> steps = steps_needed_for(wanted);
  std::unordered_map<StorageId, int> last_readers;
  for (const int step : steps) {
    const Primitive& primitive = program_.steps[step].primitive;
    if (!is_cheap_to_evaluate(primitive)) fail_for_resources("its shape or weights take too long to compute");
    for (const View* output : outputs_of(primitive))
      check_computed_bytes(static_cast<std::int64_t>(program_.storages[output->storage].bytes()));
    for (const View* input : inputs_of(primitive)) last_readers[input->storage] = step;
  }
  for (const StorageId storage : wanted) last_readers[storage] = -1;

  for (const int step : steps) {
    const Primitive& primitive = program_.steps[step].primitive;
    evaluate(primitive);
    for (const View* input : inputs_of(primitive)) {
      if (int& last = last_readers[input->storage]; last == step) {
        last = -1;
        release(input->storage);
      }
    }
  }
  for (const StorageId storage : wanted) keep(storage);
}

/// Returns the steps that must still be evaluated to know `wanted`, in execution order. Reads the program
/// inputs that they need.
std::vector<int> ConstantFolder::steps_needed_for(std::span<const StorageId> wanted) {
  std::set<int> steps;
  for (std::vector pending(wanted.begin(), wanted.end()); !pending.empty();) {
    const StorageId next = pending.back();
    pending.pop_back();
    if (entries_[next].elements) continue;
    if (const int step = entries_[next].writer; step < 0) {
      hold(next, read_input_(next));
      keep(next);
    } else if (steps.insert(step).second) {
      for (const View* view : inputs_of(program_.steps[step].primitive)) pending.push_back(view->storage);
    }
  }
  return {steps.begin(), steps.end()};
}

void ConstantFolder::evaluate(const Primitive& primitive) {
  for (const View* output : outputs_of(primitive)) {
    if (!entries_[output->storage].elements)
      hold(output->storage, new_tensor(output->type, {output->count()}));
  }
  if (!try_fast_fold(primitive, memory_)) evaluate_(primitive, memory_);
}

void ConstantFolder::hold(StorageId storage, Tensor elements) {
  memory_[storage] = elements.bytes().data();
  entries_[storage].elements = std::move(elements);
}

void ConstantFolder::keep(StorageId storage) {
  Entry& entry = entries_[storage];
  if (!std::exchange(entry.is_kept, true) && entry.watched) *entry.watched = entry.elements;
}

/// Frees an intermediate result. One that was freed before and needed again is retained instead, so no step
/// runs more than twice.
void ConstantFolder::release(StorageId storage) {
  Entry& entry = entries_[storage];
  if (entry.is_kept || entry.was_released || entry.elements->count() <= kSmallElements) return keep(storage);
  entry.was_released = true;
  entry.elements.reset();
  memory_[storage] = nullptr;
}

}  // namespace impasto
