// PyTorch's name for a network's tensors by name, without its graph.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/shape.h"

namespace impasto::weights {

/// An element type, with the names that the file formats give it.
struct StoredType {
  std::string_view safetensors;
  std::string_view dtype;    ///< As in `torch.float32`.
  std::string_view storage;  ///< As in `torch.FloatStorage`. The newer types have none.
  DataType bits;             ///< The type of a tensor that can hold the elements' bits.
  /// Decodes a float that is no `DataType`.
  float (*widen)(std::uint32_t bits) = nullptr;
};

/// Returns null if no type has this name.
const StoredType* find_stored_type(std::string_view StoredType::* spelling, std::string_view name);

/// A strided view of a file's bytes, which must outlive it. A file often holds a second network or an
/// optimiser's state, so a tensor is copied only once it is needed.
class StoredTensor {
 public:
  /// Makes a scalar without a value, for a number that is only a marker.
  StoredTensor() = default;
  /// `offset` and `strides` count elements. Throws if the view leaves `storage`.
  StoredTensor(const StoredType& type, std::string_view storage, std::int64_t offset, Shape shape,
               Strides strides);

  const Shape& shape() const { return shape_; }
  /// Returns floats of any type as float32, and everything else as int64.
  Tensor load() const;

 private:
  const StoredType* type_ = nullptr;
  std::string_view elements_;
  Shape shape_;
  Strides strides_;
};

/// The names of nested dictionaries are joined by `kNesting`, as in "params_ema/body.0.weight".
using StateDict = std::map<std::string, StoredTensor, std::less<>>;
constexpr char kNesting = '/';

constexpr std::size_t kMaxTensors = 1 << 17;
constexpr std::size_t kMaxNameBytes = 512;

/// Throws past either of the two limits, and for a name that is taken.
void add_tensor(StateDict& tensors, const std::string& name, StoredTensor tensor);

}  // namespace impasto::weights
