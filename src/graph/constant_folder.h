// Lazy constant folding for a program that is being built, with value numbering to remove common
// subexpressions.
//
// A step whose inputs are all constant joins the program like any other. It runs on the host only when a
// shape, a convolution's weights or the finished program needs its result. Exporters compute many tensors
// only to ask for their shape, and the same mask again in every layer, so most such steps never run.
#pragma once

#include <atomic>
#include <unordered_map>

#include "graph/program_builder.h"

namespace impasto {

class ConstantFolder {
 public:
  /// Returns the elements of a program input, or throws if they are not available.
  using InputReader = std::function<Tensor(StorageId input)>;

  ConstantFolder(Program& program, Evaluator evaluate, InputReader read_input);

  /// Allocates like `Program::allocate`. Every storage of the program must be created here.
  View allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// Returns a constant storage with these elements, reusing that of an equal constant if there is one.
  StorageId intern(const Tensor& elements);
  /// Implements `ProgramBuilder::new_tensor`.
  Tensor new_tensor(DataType type, const Shape& shape);

  /// Adds a step. If its inputs are constant, the step is left out when an equal one exists, or when it is
  /// small enough to evaluate at once.
  void add(Primitive primitive, const std::string& name);
  /// Adds a step that runs on the device even if its inputs are constant.
  void add_to_device(Primitive primitive, const std::string& name);

  bool is_constant(StorageId storage) const { return entry_of(storage).is_constant; }
  bool is_foldable(StorageId storage) const;
  /// Returns the step that writes the storage. Returns null for a program input, and for a constant that was
  /// interned or evaluated at once.
  const Primitive* writer_of(StorageId storage) const;
  /// Evaluates the storage on the host. If it is not constant, this reads the program inputs that it depends
  /// on.
  Tensor elements_of(StorageId storage);
  FoldedTensor watch(StorageId storage);

  /// Removes the constant steps from the program, except those whose results are too large to fold on the
  /// host.
  void finish(Folding folding);

 private:
  struct Entry {
    StorageId canonical = 0;  ///< The first storage that is known to have the same elements.
    int writer = -1;
    bool is_constant = false;
    bool is_kept = false;       ///< Whether the elements are retained once they are computed.
    bool was_released = false;  ///< Whether the elements have been computed and freed before.
    /// The number of elements that come from the model file, rather than from broadcasting or combining a
    /// few.
    std::int64_t source_elements = 0;
    /// The max number of elements beyond `source_elements` in this constant or any that it is computed from.
    std::int64_t growth = 0;
    std::optional<Tensor> elements;
    std::shared_ptr<std::optional<Tensor>> watched;
  };

  const Entry& entry_of(StorageId storage) const { return entries_[entries_[storage].canonical]; }

  void define(StorageId storage, Tensor elements);
  void defer(Primitive primitive, const std::string& name);
  void append(Primitive primitive, const std::string& name);
  void use_canonical_inputs(Primitive& primitive) const;

  void compute(std::span<const StorageId> wanted);
  std::vector<int> steps_needed_for(std::span<const StorageId> wanted);
  void evaluate(const Primitive& primitive);
  void hold(StorageId storage, Tensor elements);
  void keep(StorageId storage);
  void release(StorageId storage);

  Program& program_;
  Evaluator evaluate_;
  InputReader read_input_;
  std::vector<Entry> entries_;  ///< One entry for each storage.
  /// The address of each storage's elements, or null where they are unknown.
  std::vector<std::byte*> memory_;
  std::unordered_map<std::string, StorageId> tensor_numbers_;
  std::unordered_map<std::string, StorageId> step_numbers_;
  /// The bytes of the live tensors from `new_tensor`. The count is shared because they may outlive the
  /// folder.
  std::shared_ptr<std::atomic<std::int64_t>> live_bytes_ = std::make_shared<std::atomic<std::int64_t>>();
};

}  // namespace impasto
