// Builds a program a primitive at a time. The operations in operations/ are written on top of this.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// Runs a primitive on the host. `memory[id]` is the first byte of the storage `id`.
using Evaluator = std::function<void(const Primitive& primitive, std::span<std::byte* const> memory)>;

/// The elements of a constant, from the time that they have been computed to stay. That may be never.
using FoldedTensor = std::shared_ptr<const std::optional<Tensor>>;

/// Which constants a finished program has the elements of.
enum class Folding : std::uint8_t {
  All,   ///< Every constant. Those that are too large for the host have become steps.
  None,  ///< None for certain. The program shows shapes and dependencies, and cannot run.
};

class ProgramBuilder;
class ConstantFolder;

/// A view in a program that is being built. Only a constant is ever float16, and only filters read one as
/// such.
struct Value : View {
  ProgramBuilder* builder = nullptr;

  /// Another view in the same program.
  Value with(View view) const { return {std::move(view), builder}; }
};

class ProgramBuilder {
 public:
  /// For training, operations keep to the forms that have gradients, and weights need not be constant.
  enum class Purpose : std::uint8_t { Running, Training };

  /// `planar_channel_limit` is that of `Target`.
  ProgramBuilder(Evaluator evaluate, int planar_channel_limit, Purpose purpose = Purpose::Running);
  ProgramBuilder(const ProgramBuilder&) = delete;
  ProgramBuilder& operator=(const ProgramBuilder&) = delete;
  ~ProgramBuilder();

  /// `value` is read only if `known` needs it. It may be null, and must outlive the builder.
  Value add_input(std::string name, DataType type, const Shape& shape, const Tensor* value);
  /// Copies `value`, converting its elements, unless it is a dense storage of its own already.
  void add_output(const Value& value, DataType type);
  /// Until `finish`, it holds the steps of constants too, and no storage counts as constant.
  const Program& program() const { return program_; }
  bool is_for_training() const { return purpose_ == Purpose::Training; }
  /// Folds the constants that steps read, and leaves out the storages that no step uses.
  Program finish(Folding folding = Folding::All) &&;

  /// See `Program::counts_runs`. All other inputs have been added.
  Value run_number();
  /// Each text is kept once.
  void note(const std::string& text);

  /// Names the steps that follow.
  void name_steps(const std::string& name) { step_name_ = name; }

  Value allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// Adds a step that writes newly allocated values. If all of its inputs are constant they become constants,
  /// which are computed when they are needed, and once for all equal steps.
  void emit(Primitive primitive);
  /// The step that writes the storage, or null. It is valid until the next `emit`.
  const Primitive* writer_of(const View& view) const;

  Value constant(const Tensor& tensor);
  /// A tensor to compute a constant in. Refuses to let the living ones pass the limit on computed constants.
  Tensor new_tensor(DataType type, const Shape& shape);
  bool is_constant(const View& view) const;
  /// Whether it is a constant that the host computes cheaply. Only what cannot do without should read others.
  bool is_foldable(const View& view) const;
  bool is_input(const View& view) const { return inputs_.contains(view.storage); }
  /// The storage of a constant, which is computed now if it has not been.
  Tensor tensor_of(const View& constant);
  /// The same, if and when something else has it computed.
  FoldedTensor watch(const View& constant);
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

  Tensor pin(StorageId storage);

  int planar_channel_limit_;
  Purpose purpose_;
  Program program_;
  std::unique_ptr<ConstantFolder> folder_;
  std::string step_name_;
  std::unordered_map<StorageId, Input> inputs_;
  std::unordered_multimap<StorageId, std::pair<View, View>> interleaved_;
};

}  // namespace impasto
