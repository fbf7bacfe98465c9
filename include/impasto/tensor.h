#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace impasto {

enum class DataType : std::uint8_t {
  Float32,
  Float16,
  Float64,
  Bool,  ///< One byte, 0 or 1.
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
};

/// Bytes per element.
std::size_t size_of(DataType type);
/// NumPy's name for the type, such as "float32".
std::string_view name_of(DataType type);

/// Extents, outermost first. The rank is at most 8.
using Shape = std::vector<std::int64_t>;

/// A dense, row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  /// A float32 tensor of shape [0].
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DataType type, Shape shape);
  /// Uses `data`, which holds all the elements and is aligned for their type, without a copy.
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data);

  /// Of float32, in row-major order.
  static Tensor floats(Shape shape, const std::vector<float>& values);
  /// A row of int64, as operators take shapes, axes and pads.
  static Tensor integers(const std::vector<std::int64_t>& values);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t count() const { return count_; }

  std::span<std::byte> bytes() { return {static_cast<std::byte*>(data_.get()), byte_count()}; }
  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(data_.get()), byte_count()}; }

  /// The elements. `T` is the C++ type of `type()`; float16 is held as `std::uint16_t`.
  template <class T>
  std::span<T> values() {
    return {static_cast<T*>(data_.get()), byte_count() / sizeof(T)};
  }
  template <class T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data_.get()), byte_count() / sizeof(T)};
  }

  /// A copy with elements of this type. Reals saturate in an integer type.
  Tensor converted(DataType type) const;

 private:
  std::size_t byte_count() const { return static_cast<std::size_t>(count_) * size_of(type_); }

  DataType type_ = DataType::Float32;
  Shape shape_{0};
  std::int64_t count_ = 0;
  std::shared_ptr<void> data_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// An input or output as a model declares it.
struct TensorInfo {
  static constexpr std::int64_t kAnySize = -1;

  std::string name;
  DataType type = DataType::Float32;
  Shape shape;            ///< Extents that the file leaves open are `kAnySize`.
  bool has_shape = true;  ///< False where the file does not even state the rank.
  bool has_type = true;   ///< False for an output whose type is known only once a size is planned.
};

}  // namespace impasto
