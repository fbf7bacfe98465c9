// Builds a program one primitive at a time. The tensor operations in operations/ are written on top of it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// Runs a primitive on the host. `memory[id]` is the address of the storage `id`.
using Evaluator = std::function<void(const Primitive& primitive, std::span<std::byte* const> memory)>;

/// A handle to the elements of a lazily folded constant. It is empty until they have been computed and
/// retained, which may never happen.
using FoldedTensor = std::shared_ptr<const std::optional<Tensor>>;

/// Selects the constants that `ProgramBuilder::finish` evaluates.
enum class Folding : std::uint8_t {
  All,   ///< Every constant is evaluated, except those too large for the host, which remain steps.
  None,  ///< No constant needs to be evaluated. The program shows shapes and dependencies, and cannot run.
};

class ProgramBuilder;
class ConstantFolder;

/// A view in a program that is being built. Only a constant is ever float16, and only `ConvWeights` reads one
/// without a conversion.
struct Value : View {
  ProgramBuilder* builder = nullptr;

  /// Returns another view in the same program.
  Value with(View view) const { return {std::move(view), builder}; }
};

class ProgramBuilder {
 public:
  /// In a program for training, operations emit only primitives that have gradients, and weights need not be
  /// constant.
  enum class Purpose : std::uint8_t { Inference, Training };

  /// `planar_channel_limit` comes from `Target::planar_channel_limit`.
  ProgramBuilder(Evaluator evaluate, int planar_channel_limit, Purpose purpose = Purpose::Inference);
  ProgramBuilder(const ProgramBuilder&) = delete;
  ProgramBuilder& operator=(const ProgramBuilder&) = delete;
  ~ProgramBuilder();

  /// Adds a program input. `value` is read only if `known` needs it. It may be null, and must outlive the
  /// builder.
  Value add_input(std::string name, DataType type, const Shape& shape, const Tensor* value);
  /// Adds a program output. Emits a converting copy unless `value` is already a dense storage of its own, of
  /// that type.
  void add_output(const Value& value, DataType type);
  /// Returns the unfinished program. It still holds the constant steps, and no storage is marked constant.
  const Program& program() const { return program_; }
  bool is_for_training() const { return purpose_ == Purpose::Training; }
  /// Folds the constants that steps read, drops unused storages, and returns the program.
  Program finish(Folding folding = Folding::All) &&;

  /// Returns the input described at `Program::counts_runs`. All other inputs must have been added.
  Value run_number();
  /// Adds a note for the user, unless the program has it already.
  void note(const std::string& text);

  /// Sets the name of the steps that are emitted from now on.
  void name_steps(const std::string& name) { step_name_ = name; }

  Value allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// Adds a step that writes newly allocated values. If all of its inputs are constant, its outputs become
  /// constants, which are computed on demand, and once for all equal steps.
  void emit(Primitive primitive);
  /// Returns the step that writes the view's storage, or null. The pointer is valid until the next `emit`.
  const Primitive* writer_of(const View& view) const;

  Value constant(const Tensor& tensor);
  /// Allocates a tensor to compute a constant in. Throws if the live ones would exceed the memory limit for
  /// computed constants.
  Tensor new_tensor(DataType type, const Shape& shape);
  bool is_constant(const View& view) const;
  /// Whether the view is a constant that the host computes cheaply. Other constants should be read only when
  /// there is no alternative.
  bool is_foldable(const View& view) const;
  bool is_input(const View& view) const { return inputs_.contains(view.storage); }
  /// Returns the elements of a constant's storage, and computes them if needed.
  Tensor tensor_of(const View& constant);
  /// Returns a handle that receives the elements of a constant's storage if something else has them computed.
  FoldedTensor watch(const View& constant);
  int storage_count() const { return static_cast<int>(program_.storages.size()); }

  /// Returns `value` as a constant. If it depends on small program inputs, it is computed from their values,
  /// and they are pinned (see `Program::pinned_inputs`).
  Value known(const Value& value);

  /// Returns the memory order for an image of [batch, row, column, channel]: planar or channels-last.
  AxisOrder image_order(std::int64_t channels) const;
  /// Returns an image of [batch, row, column, channel] in channels-last layout. Each image is copied at most
  /// once.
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
