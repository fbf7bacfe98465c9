#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "base/elements.h"
#include "graph/view.h"

namespace impasto::reference {

/// The base address of each storage, indexed by `StorageId`.
using Memory = std::span<std::byte* const>;

/// The position of an element along each axis.
using Index = Shape;

/// A view that is bound to memory, with typed access to its elements.
class Array {
 public:
  Array(const View& view, Memory memory)
      : view_(&view), storage_(memory[view.storage]), size_(static_cast<std::int64_t>(size_of(view.type))) {}

  std::int64_t extent(int axis) const { return view_->shape[axis]; }

  /// Returns the offset, in elements, of the element at `index` in the storage.
  std::int64_t offset(std::span<const std::int64_t> index) const {
    std::int64_t sum = view_->offset;
    for (std::size_t axis = 0; axis < index.size(); ++axis) sum += index[axis] * view_->strides[axis];
    return sum;
  }

  template <class T = double>
  T get(std::span<const std::int64_t> index) const {
    return load_element<T>(storage_, view_->type, offset(index));
  }
  template <class T = double>
  T get(std::initializer_list<std::int64_t> index) const {
    return get<T>(std::span(index));
  }

  template <class T>
  void set(std::span<const std::int64_t> index, T value) const {
    store_element(storage_, view_->type, offset(index), value);
  }
  template <class T>
  void set(std::initializer_list<std::int64_t> index, T value) const {
    set(std::span(index), value);
  }

  /// Copies an element of the same type bit for bit.
  void copy(const Index& index, const Array& source, std::int64_t source_offset) const {
    std::memcpy(storage_ + offset(index) * size_, source.storage_ + source_offset * size_, size_);
  }

 private:
  const View* view_;
  std::byte* storage_;
  std::int64_t size_;
};

/// Calls `function` with a zero of the widest type of the same kind: double, uint64 or int64.
template <class Function>
void with_wide_type(DataType type, const Function& function) {
  if (is_float(type)) return function(double{});
  if (type == DataType::UInt64) return function(std::uint64_t{});
  function(std::int64_t{});
}

/// Calls `visit(index)` for each element of a shape, in row-major order.
template <class Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Index index(shape.size(), 0);
  for (std::int64_t left = element_count(shape); left > 0; --left) {
    visit(static_cast<const Index&>(index));
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

}  // namespace impasto::reference
