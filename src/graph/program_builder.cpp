#include "graph/program_builder.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/constant_folder.h"

namespace impasto {
namespace {

/// Pinned inputs must be small: each frame's are compared with the plan's, and a change makes a new plan.
constexpr std::int64_t kMaxPinnedElements = 4096;

}  // namespace

ProgramBuilder::ProgramBuilder(Evaluator evaluate, int planar_channel_limit, Purpose purpose)
    : planar_channel_limit_(planar_channel_limit),
      purpose_(purpose),
      folder_(std::make_unique<ConstantFolder>(program_, std::move(evaluate),
                                               [this](StorageId input) { return pin(input); })) {}

ProgramBuilder::~ProgramBuilder() = default;

Value ProgramBuilder::add_input(std::string name, DataType type, const Shape& shape, const Tensor* value) {
  Value input = allocate(type, shape);
  inputs_[input.storage] = {static_cast<int>(program_.inputs.size()), std::move(name), value};
  program_.inputs.push_back(input);
  return input;
}

void ProgramBuilder::add_output(const Value& value, DataType type) {
  const auto shares_storage = [&](const View& output) { return output.storage == value.storage; };
  if (value.type == type && is_dense(value) && program_.is_whole(value) && !is_constant(value) &&
      !is_input(value) && std::ranges::none_of(program_.outputs, shares_storage)) {
    program_.outputs.push_back({value.storage, type, 0, value.shape, dense_strides(value.shape)});
    return;
  }
  const View output = allocate(type, value.shape);
  if (output.count() > 0)
    folder_->add_to_device(Elementwise{.inputs = {value}, .output = output}, step_name_);
  program_.outputs.push_back(output);
}

Value ProgramBuilder::run_number() {
  if (!std::exchange(program_.counts_runs, true)) add_input("random numbers", DataType::Int64, {}, nullptr);
  return {program_.inputs.back(), this};
}

void ProgramBuilder::note(const std::string& text) {
  if (std::ranges::count(program_.notes, text) == 0) program_.notes.push_back(text);
}

Program ProgramBuilder::finish(Folding folding) && {
  folder_->finish(folding);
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

Value ProgramBuilder::allocate(DataType type, const Shape& shape, const AxisOrder& order) {
  return {folder_->allocate(type, shape, order), this};
}

void ProgramBuilder::emit(Primitive primitive) { folder_->add(std::move(primitive), step_name_); }

const Primitive* ProgramBuilder::writer_of(const View& view) const {
  return folder_->writer_of(view.storage);
}

Value ProgramBuilder::constant(const Tensor& tensor) {
  return {{folder_->intern(tensor), tensor.type(), 0, tensor.shape(), dense_strides(tensor.shape())}, this};
}

Tensor ProgramBuilder::new_tensor(DataType type, const Shape& shape) {
  return folder_->new_tensor(type, shape);
}

bool ProgramBuilder::is_constant(const View& view) const { return folder_->is_constant(view.storage); }

bool ProgramBuilder::is_foldable(const View& view) const { return folder_->is_foldable(view.storage); }

Tensor ProgramBuilder::tensor_of(const View& constant) { return folder_->elements_of(constant.storage); }

FoldedTensor ProgramBuilder::watch(const View& constant) { return folder_->watch(constant.storage); }

Value ProgramBuilder::known(const Value& value) {
  const Tensor elements = folder_->elements_of(value.storage);
  Value result = value;
  if (!is_constant(value)) result.storage = folder_->intern(elements);
  return result;
}

AxisOrder ProgramBuilder::image_order(std::int64_t channels) const {
  if (channels <= planar_channel_limit_) return {Batch, Channel, Row, Column};
  return {Batch, Row, Column, Channel};
}

Value ProgramBuilder::interleaved(const Value& image) {
  if (image.strides[Channel] == 1) return image;
  for (auto [entry, end] = interleaved_.equal_range(image.storage); entry != end; ++entry) {
    if (entry->second.first == image) return image.with(entry->second.second);
  }
  Value copy = allocate(image.type, image.shape);
  emit(Elementwise{.inputs = {image}, .output = copy});
  interleaved_.emplace(image.storage, std::pair<View, View>(image, copy));
  return copy;
}

/// Returns the elements of an input, and records that the program is specialised for them.
Tensor ProgramBuilder::pin(StorageId storage) {
  const Input& input = inputs_.at(storage);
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
  // The program may keep the elements as a constant while the caller changes the input, so they are copied.
  Tensor copy(elements.type, {elements.count});
  std::ranges::copy(input.value->bytes(), copy.bytes().begin());
  program_.pinned_inputs.push_back(input.index);
  return copy;
}

}  // namespace impasto
