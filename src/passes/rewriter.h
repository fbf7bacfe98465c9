#pragma once

#include <optional>
#include <set>
#include <vector>

#include "graph/program.h"
#include "graph/target.h"

namespace impasto {

/// An index into `Program::steps`. It stays valid until `Rewriter::compact`.
using StepId = int;

/// Rewrites a program step by step, and maintains the use-def information: the writer and the readers of each
/// storage.
class Rewriter {
 public:
  Rewriter(Program& program, const Target& target, Precision precision);

  Program& program() const { return program_; }
  int step_count() const { return static_cast<int>(program_.steps.size()); }
  const Primitive& primitive(StepId step) const { return program_.steps[step].primitive; }
  bool is_removed(StepId step) const { return removed_[step]; }

  /// Returns the step's primitive, or null if the step is removed or of another kind.
  template <class Kind>
  const Kind* get(StepId step) const {
    return removed_[step] ? nullptr : std::get_if<Kind>(&primitive(step));
  }

  /// Returns the steps that read the storage, without duplicates.
  std::vector<StepId> readers(StorageId storage) const;
  std::optional<StepId> writer(StorageId storage) const;
  /// Whether the storage is neither a constant nor a program input or output, so that fusion may remove it.
  bool is_intermediate(StorageId storage) const;
  /// Returns the reader of an intermediate storage, if it has exactly one.
  std::optional<StepId> only_reader(StorageId storage) const;

  bool accepts(const Primitive& fused) const;
  bool stores_fp16() const { return target_.stores_fp16(precision_); }
  bool prefers_phases(const Convolution& conv) const { return target_.prefers_phases(conv, precision_); }

  void replace(StepId step, Primitive primitive);
  /// Adds a step that runs just before `next`, though its id is the highest. Invalidates pointers from `get`.
  /// It takes the name of `next`. A step that several layers share needs a `name` of its own, or else all of
  /// them would follow the first into fp32.
  void insert_before(StepId next, Primitive primitive, const std::optional<std::string>& name = {});
  /// Inserts a step that writes a new float32 storage with the memory order of `like`, and returns its
  /// output.
  template <class Kind>
  View compute_before(StepId next, Kind primitive, const Shape& shape, const View& like) {
    primitive.output = program_.allocate(DataType::Float32, shape, memory_order(like));
    insert_before(next, primitive);
    return primitive.output;
  }
  void remove(StepId step);
  /// Removes the steps whose results are unused (dead code elimination).
  void remove_unused();
  /// Erases the removed steps, and renumbers the others in execution order.
  void compact();

 private:
  struct Uses {
    std::set<StepId> readers;
    std::optional<StepId> writer;
    bool is_external = false;
  };

  void index();
  void move_into(std::vector<Step>& ordered, StepId step);
  void link(StepId step);
  void unlink(StepId step);

  Program& program_;
  const Target& target_;
  Precision precision_;
  std::vector<Uses> uses_;
  std::vector<bool> removed_;
  std::vector<std::vector<StepId>> inserted_;  ///< For each step, the steps that are inserted just before it.
};

}  // namespace impasto
