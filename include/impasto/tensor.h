#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "impasto/error.h"

namespace impasto {

enum class DataType : std::uint8_t {
  Float32,
  Float16,
  Float64,
  Bool,  ///< A bool is stored as one byte, which is 0 or 1.
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
};

/// Returns the size of one element in bytes.
std::size_t size_of(DataType type);
/// Returns NumPy's name for the type, such as "float32".
std::string_view name_of(DataType type);

/// The dimensions of a tensor, outermost first. The rank is at most 8.
using Shape = std::vector<std::int64_t>;

/// A dense, row-major array in host memory. Copies of a `Tensor` share their elements.
class Tensor {
 public:
  /// Makes an empty float32 tensor of shape [0].
  Tensor() = default;
  /// Allocates a tensor that is filled with zeros.
  Tensor(DataType type, Shape shape);
  /// Wraps `data` without a copy. It must hold all the elements and be aligned for `type`.
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data);

  /// Makes a float32 tensor from `values` in row-major order.
  static Tensor floats(Shape shape, const std::vector<float>& values);
  /// Makes a 1-D int64 tensor, the form in which operators take shapes, axes and pads.
  static Tensor integers(const std::vector<std::int64_t>& values);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  /// Returns the number of elements.
  std::int64_t count() const { return count_; }

  std::span<std::byte> bytes() { return {static_cast<std::byte*>(data_.get()), byte_count()}; }
  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(data_.get()), byte_count()}; }

  /// Returns the elements. `T` must be the C++ type of `type()`; for float16, use `std::uint16_t`.
  template <class T>
  std::span<T> values() {
    return {static_cast<T*>(data_.get()), byte_count() / sizeof(T)};
  }
  template <class T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data_.get()), byte_count() / sizeof(T)};
  }

  /// Returns a deep copy with elements of type `type`. Conversion from floating point to an integer
  /// saturates.
  Tensor converted(DataType type) const;

 private:
  std::size_t byte_count() const { return static_cast<std::size_t>(count_) * size_of(type_); }

  DataType type_ = DataType::Float32;
  Shape shape_{0};
  std::int64_t count_ = 0;
  std::shared_ptr<void> data_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// The name, type and shape of a tensor, as a model declares them.
struct TensorInfo {
  static constexpr std::int64_t kAnySize = -1;

  std::string name;
  DataType type = DataType::Float32;
  Shape shape;  ///< The dimensions, in which the dynamic ones are `kAnySize`.
  /// Whether `shape` is valid. It is false if the file does not declare even the rank.
  bool has_shape = true;
  /// Whether `type` is valid. It is false for an output whose type is known only after planning.
  bool has_type = true;
};

}  // namespace impasto
