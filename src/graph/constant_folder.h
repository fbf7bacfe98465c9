// Lazy constant folding for a program that is being built.
//
// A step whose inputs are all constant joins the program like any other, and runs on the host only when a
// shape, a filter or the finished program needs its result. Exporters compute many tensors only to ask for
// their shape, and the same mask again in every layer, so most such steps never run.
#pragma once

#include <atomic>
#include <unordered_map>

#include "graph/program_builder.h"

namespace impasto {

class ConstantFolder {
 public:
  /// Gives the elements of an input of the program, or refuses to.
  using InputReader = std::function<Tensor(StorageId input)>;

  ConstantFolder(Program& program, Evaluator evaluate, InputReader read_input);

  /// See `Program::allocate`. All storages of the program come from here.
  View allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// The storage that holds these elements, which is new unless an equal constant has one.
  StorageId intern(const Tensor& elements);
  /// See `ProgramBuilder::new_tensor`.
  Tensor new_tensor(DataType type, const Shape& shape);

  /// Adds a step, unless its inputs are constant and its result is known already or takes no time to compute.
  void add(Primitive primitive, const std::string& name);
  /// Adds a step that runs on the device, whatever its inputs.
  void add_to_device(Primitive primitive, const std::string& name);

  bool is_constant(StorageId storage) const { return entry_of(storage).is_constant; }
  bool is_foldable(StorageId storage) const;
  /// Null for an input, and for a constant that was given or computed at once.
  const Primitive* writer_of(StorageId storage) const;
  /// Computes the storage on the host, from the program's inputs if it is no constant.
  Tensor elements_of(StorageId storage);
  FoldedTensor watch(StorageId storage);

  /// Removes the steps of constants from the program, but for those whose results are too large for the host.
  void finish(Folding folding);

 private:
  struct Entry {
    StorageId canonical = 0;  ///< The first storage that is known to have the same elements.
    int writer = -1;
    bool is_constant = false;
    bool is_kept = false;       ///< Whether the elements stay once they are computed.
    bool was_released = false;  ///< Whether they have been computed and dropped before.
    /// The elements that come from the model's file, and not from repeating or combining a few.
    std::int64_t given = 0;
    /// The most elements beyond `given` that this constant, or one that it is computed from, has.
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
  std::vector<int> steps_behind(std::span<const StorageId> wanted);
  void evaluate(const Primitive& primitive);
  void hold(StorageId storage, Tensor elements);
  void keep(StorageId storage);
  void release(StorageId storage);

  Program& program_;
  Evaluator evaluate_;
  InputReader read_input_;
  std::vector<Entry> entries_;      ///< By storage.
  std::vector<std::byte*> memory_;  ///< By storage; null where the elements are unknown.
  std::unordered_map<std::string, StorageId> tensor_numbers_;
  std::unordered_map<std::string, StorageId> step_numbers_;
  /// The bytes of the living tensors from `new_tensor`, which may outlive the folder.
  std::shared_ptr<std::atomic<std::int64_t>> live_bytes_ = std::make_shared<std::atomic<std::int64_t>>();
};

}  // namespace impasto
