// Builds a program a primitive at a time. The operations in operations/ are written on top of this.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// Runs a primitive on the host. `memory[id]` is the first byte of the storage `id`.
using Evaluator = std::function<void(const Primitive& primitive, std::span<std::byte* const> memory)>;

class Builder;

/// A view in a program that is being built. Only a constant is ever float16, and only filters read one as
/// such.
struct Value : View {
  Builder* builder = nullptr;

  /// Another view in the same program.
  Value with(View view) const { return {std::move(view), builder}; }
};

class Builder {
 public:
  /// For training, operations keep to the forms that have gradients, and weights need not be constant.
  enum class Purpose : std::uint8_t { Running, Training };

  /// `planar_channel_limit` is that of `Target`.
  Builder(Evaluator evaluate, int planar_channel_limit, Purpose purpose = Purpose::Running);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// `value` is read only if `known` needs it. It may be null, and must outlive the builder.
  Value add_input(std::string name, DataType type, const Shape& shape, const Tensor* value);
  /// Copies `value`, converting its elements, unless it is a dense storage of its own already.
  void add_output(const Value& value, DataType type);
  const Program& program() const { return program_; }
  bool is_for_training() const { return purpose_ == Purpose::Training; }
  /// Leaves out the storages that no step uses.
  Program finish() &&;

  /// See `Program::counts_runs`. All other inputs have been added.
  Value run_number();
  /// Each text is kept once.
  void note(const std::string& text);

  /// Names the steps that follow.
  void name_steps(const std::string& name) { step_name_ = name; }

  Value allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// Adds a step that writes newly allocated values. If all of its inputs are constant it runs at once, and
  /// they become constants.
  void emit(Primitive primitive);

  Value constant(const Tensor& tensor);
  /// A tensor to compute a constant in. Refuses to let such tensors grow without bound.
  Tensor new_tensor(DataType type, const Shape& shape);
  bool is_constant(const View& view) const { return program_.is_constant(view); }
  bool is_input(const View& view) const { return inputs_.contains(view.storage); }
  /// The storage of a constant.
  const Tensor& tensor_of(const View& constant) const {
    return *program_.storages[constant.storage].constant;
  }
  int storage_count() const { return static_cast<int>(program_.storages.size()); }

  /// `value` as a constant. If it depends on small inputs, it is computed from them and they are pinned.
  Value known(const Value& value);

  /// The memory order for a [batch, row, column, channel] image.
  AxisOrder image_order(std::int64_t channels) const;
  /// A [batch, row, column, channel] image with its channels side by side. Each image is copied at most once.
  Value interleaved(const Value& image);

 private:
  struct Input {
    int index = 0;
    std::string name;
    const Tensor* value = nullptr;
  };

  void append(Primitive primitive);
  void evaluate(const Primitive& primitive);
  void hold(StorageId storage, Tensor tensor);
  void pin(const Input& input, StorageId storage);
  std::vector<int> steps_behind(StorageId storage);

  Evaluator evaluate_;
  int planar_channel_limit_;
  Purpose purpose_;
  Program program_;
  std::string step_name_;
  std::unordered_map<StorageId, Input> inputs_;
  std::unordered_map<StorageId, int> writers_;
  std::unordered_map<StorageId, Tensor> host_values_;  ///< Of the storages that have been evaluated.
  std::vector<std::byte*> memory_;                     ///< By storage; null where the elements are unknown.
  std::int64_t computed_bytes_ = 0;
  std::unordered_multimap<StorageId, std::pair<View, View>> interleaved_;
};

}  // namespace impasto
