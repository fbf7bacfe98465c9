// A network for inputs of one size: a list of primitives over flat storages.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/primitives.h"

namespace impasto {

/// A flat array of elements that views look into.
struct Storage {
  DataType type = DataType::Float32;
  std::int64_t count = 0;
  std::optional<Tensor> constant;  ///< The elements, if they are known when planning.
  /// Whether its values may be too large for float16, so that all its steps run in fp32.
  bool is_wide = false;
  /// If its pixels are padded: the elements from one to the next, and the last of those that no view names.
  int pitch = 0;
  int padding = 0;

  std::size_t bytes() const { return static_cast<std::size_t>(count) * size_of(type); }
};

struct Step {
  Primitive primitive;
  std::string name;  ///< Of the node that it stems from.
};

/// As lowered, one step writes each storage, and all of it. Only the last passes relax that.
struct Program {
  std::vector<Storage> storages;
  std::vector<Step> steps;  ///< In the order in which they run.
  /// In the graph's order and types. Each is dense, and all of a storage of its own that is not constant.
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// The inputs whose values, and not only shapes, the program was built for.
  std::vector<int> pinned_inputs;
  /// Whether a last input follows those of the graph: the int64 number of the run, for random numbers.
  bool counts_runs = false;
  std::vector<std::string> notes;  ///< For the user: where the program departs from what the graph says.

  /// A view of a new storage, whose axes lie in memory in `order`, outermost first. Row-major by default.
  View allocate(DataType type, const Shape& shape, const AxisOrder& order = {});
  /// A view of a new constant storage.
  View add_constant(const Tensor& tensor);

  bool is_constant(const View& view) const { return storages[view.storage].constant.has_value(); }
  /// Whether `view` visits each element of its storage exactly once.
  bool is_whole(const View& view) const { return covers(view, storages[view.storage].count); }
  /// The elements of padding that follow each pixel of an image.
  int padding_after(const View& image) const;
};

}  // namespace impasto
