// The lowered IR: a network for inputs of one size, as a list of primitives over flat storages.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/primitives.h"

namespace impasto {

/// A flat array of elements that views refer to.
struct Storage {
  DataType type = DataType::Float32;
  std::int64_t count = 0;
  std::optional<Tensor> constant;  ///< The elements, if they are known at plan time.
  /// Whether the values may overflow fp16, so that every step that reads or writes them runs in fp32.
  bool needs_fp32 = false;
  /// If pixels are padded for alignment, `pitch` is the number of elements from one pixel to the next, and
  /// `padding` is how many at the end of each belong to no view.
  int pitch = 0;
  int padding = 0;

  std::size_t bytes() const { return static_cast<std::size_t>(count) * size_of(type); }
};

struct Step {
  Primitive primitive;
  std::string name;  ///< The label of the node that the step was lowered from.
};

/// After lowering, a program is in SSA form: one step writes each storage, and all of it. Only the last
/// passes relax that.
struct Program {
  std::vector<Storage> storages;
  std::vector<Step> steps;  ///< The steps in execution order.
  /// The inputs and outputs have the graph's order and types. Each is dense, and covers a non-constant
  /// storage of its own.
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// The indices of the inputs whose values, and not only shapes, the program is specialised for.
  std::vector<int> pinned_inputs;
  /// Whether an extra input follows the graph's own: the int64 run number, for random numbers.
  bool counts_runs = false;
  std::vector<std::string> notes;  ///< Messages that tell the user where the program departs from the graph.

  /// Returns a view of a new storage, whose axes lie in memory in `order`, outermost first. The default is
  /// row-major.
  View allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// Returns a view of a new constant storage.
  View add_constant(const Tensor& tensor);

  bool is_constant(const View& view) const { return storages[view.storage].constant.has_value(); }
  /// Whether `view` visits each element of its storage exactly once.
  bool is_whole(const View& view) const { return covers(view, storages[view.storage].count); }
  /// Returns the number of padding elements that follow each pixel of an image.
  int padding_after(const View& image) const;
};

}  // namespace impasto
