#include "graph/operations/indexing.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/layout.h"
#include "graph/operations/movement.h"

namespace impasto {
namespace {

/// The view that constant indices pick, if they are evenly spaced.
std::optional<Value> as_slice(const Value& data, const Value& indices, int axis) {
  if (!data.builder->is_constant(indices) || indices.rank() > 1 || indices.count() == 0) return std::nullopt;
  std::vector<std::int64_t> positions = read<std::int64_t>(indices);
  for (std::int64_t& position : positions) position = modulo(position, data.shape[axis]);
  const std::int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  const auto is_uneven = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (std::ranges::adjacent_find(positions, is_uneven) != positions.end()) return std::nullopt;
  return slice(data, axis, positions[0], std::ssize(positions), step);
}

/// `data` and `indices` have the result's shape. The indices stand for `count` of its axes from `axis` on,
/// along which `data` still has the stride of the axis that they pick from.
Value emit_gather(Value data, const Value& indices, int axis, int count, std::int64_t extent,
                  std::int64_t stride) {
  Value output = data.builder->allocate(data.type, data.shape, order_following({&data, 1}, data.shape));
  std::fill_n(data.strides.begin() + axis, count, 0);
  data.builder->emit(Gather{data, indices, extent, stride, output});
  return output;
}

Shape replaced(const Shape& values, int axis, const Shape& replacement) {
  return joined(joined({values.begin(), values.begin() + axis}, replacement),
                {values.begin() + axis + 1, values.end()});
}

void check_element_indices(const Value& data, const Value& indices, int axis) {
  check_indices(indices, data.shape[axis]);
  for (int other = 0; other < data.rank(); ++other) {
    if (indices.rank() != data.rank() || (other != axis && indices.shape[other] > data.shape[other])) {
      fail("indices of shape {} do not fit data of shape {}", to_string(indices.shape),
           to_string(data.shape));
    }
  }
}

}  // namespace

void check_indices(const Value& indices, std::int64_t extent) {
  if (indices.type != DataType::Int32 && indices.type != DataType::Int64) {
    fail("its indices are {}, not int32 or int64", name_of(indices.type));
  }
  if (extent == 0 && indices.count() > 0) fail("it picks from an empty axis");
  if (!indices.builder->is_constant(indices)) return;
  Value distinct = indices;
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (indices.strides[axis] == 0) distinct.shape[axis] = std::min<std::int64_t>(indices.shape[axis], 1);
  }
  for (const std::int64_t index : read<std::int64_t>(distinct)) {
    if (index < -extent || index >= extent)
      fail("the index {} is outside an axis of extent {}", index, extent);
  }
}

Value gather(const Value& data, const Value& indices, int axis) {
  check_indices(indices, data.shape[axis]);
  const Shape shape = replaced(data.shape, axis, indices.shape);
  if (const std::optional<Value> picked = as_slice(data, indices, axis)) return reshape(*picked, shape);

  Value source = data;
  source.shape = shape;
  source.strides = replaced(data.strides, axis, Strides(indices.rank(), data.strides[axis]));
  const Value positions = reshape(indices, replaced(Shape(data.rank(), 1), axis, indices.shape));
  return emit_gather(source, expand(positions, shape), axis, indices.rank(), data.shape[axis],
                     data.strides[axis]);
}

Value gather_elements(const Value& data, const Value& indices, int axis) {
  check_element_indices(data, indices, axis);
  Value source = data;
  source.shape = indices.shape;
  return emit_gather(source, indices, axis, 1, data.shape[axis], data.strides[axis]);
}

Value scatter(const Value& data, const Value& indices, const Value& updates, int axis,
              std::optional<Op> combine) {
  require_same_type(data, updates);
  check_element_indices(data, indices, axis);
  if (indices.shape != updates.shape)
    fail("indices of shape {} do not fit updates of shape {}", to_string(indices.shape),
         to_string(updates.shape));
  if (updates.count() == 0) return data;
  Value output = data.builder->allocate(data.type, data.shape, order_following({&data, 1}, data.shape));
  data.builder->emit(Scatter{data, indices, updates, axis, combine, output});
  return output;
}

Value one_hot(const Value& indices, int axis, std::int64_t depth, const Value& values, bool wraps) {
  const Shape before(indices.shape.begin(), indices.shape.begin() + axis);
  const Shape after(indices.shape.begin() + axis, indices.shape.end());
  const Value matrix = reshape(indices, {element_count(before), 1, element_count(after)});
  const Value output = values.builder->allocate(values.type, {matrix.shape[0], depth, matrix.shape[2]});
  values.builder->emit(OneHot{expand(matrix, output.shape), wraps ? depth : 0, values, output});
  return reshape(output, joined(joined(before, {depth}), after));
}

Value top_positions(const Value& x, int axis, std::int64_t count, bool largest) {
  if (count < 0 || count > x.shape[axis])
    fail("it takes {} elements from an axis of extent {}", count, x.shape[axis]);
  Value output = x.builder->allocate(DataType::Int64, replaced(x.shape, axis, {count}));
  x.builder->emit(TopK{move_axis(x, axis, x.rank() - 1), largest, move_axis(output, axis, x.rank() - 1)});
  return output;
}

}  // namespace impasto
