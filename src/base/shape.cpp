#include "base/shape.h"

#include <algorithm>

#include "base/fail.h"
#include "base/resource_error.h"

namespace impasto {

std::int64_t element_count(const Shape& shape) {
  if (shape.size() > kMaxRank) fail("a tensor has {} axes; the limit is {}", shape.size(), kMaxRank);
  // Zero extents are left out of the product, so that the strides of an empty tensor cannot overflow either.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("a tensor has the negative extent {}", extent);
    if (extent > kMaxElements / count)
      fail_for_resources("a tensor of shape {} is too large", to_string(shape));
    count *= std::max<std::int64_t>(extent, 1);
    empty = empty || extent == 0;
  }
  return empty ? 0 : count;
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const std::size_t first = result.size() - shorter.size();
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[first + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      fail("shapes {} and {} do not match", to_string(a), to_string(b));
    }
  }
  return result;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent < 0 ? "?" : std::to_string(extent);
  }
  return text + "]";
}

}  // namespace impasto
