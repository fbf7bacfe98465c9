#include "graph/operations/indexing.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/layout.h"
#include "graph/operations/movement.h"

namespace impasto {
namespace {

/// Indices whose element `i` equals `start + dot(i, steps)`. The step of an axis of extent 1 is 0.
struct AffineIndices {
  std::int64_t start = 0;
  Strides steps;
};

/// Matches constant indices that are evenly spaced along each axis. They must have passed `check_indices`.
std::optional<AffineIndices> as_affine(const Value& indices, std::int64_t extent) {
  if (!indices.builder->is_foldable(indices) || indices.count() == 0) return std::nullopt;
  const Value distinct = indices.with(distinct_part(indices));
  const std::vector<std::int64_t> values = read<std::int64_t>(distinct);
  const auto position = [&](std::int64_t at) { return resolve_index(values[at], extent); };

  // From the innermost axis out, each block must equal the one before it plus the axis's step.
  AffineIndices affine{position(0), Strides(indices.rank(), 0)};
  std::int64_t block = 1;
  for (int axis = indices.rank() - 1; axis >= 0; block *= distinct.shape[axis--]) {
    if (distinct.shape[axis] > 1) affine.steps[axis] = position(block) - affine.start;
    for (std::int64_t at = block; at < block * distinct.shape[axis]; ++at) {
      if (position(at) - position(at - block) != affine.steps[axis]) return std::nullopt;
    }
  }
  return affine;
}

/// Replaces the box of `data` at `starts` with `updates`. `starts` has an entry for each axis that is sliced.
Value splice(const Value& data, const Value& updates, const Shape& starts, int axis) {
  if (axis == std::ssize(starts)) return updates;
  const std::int64_t begin = starts[axis];
  const std::int64_t end = begin + updates.shape[axis];
  const Value middle = splice(slice(data, axis, begin, end - begin), updates, starts, axis + 1);
  return concat({slice(data, axis, 0, begin), middle, slice(data, axis, end, data.shape[axis] - end)}, axis);
}

/// Emits a `Gather`. `data` and `indices` have the result's shape. The indices stand for `count` of its axes
/// from `axis` on, along which `data` still has the stride of the gathered axis.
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
  if (!indices.builder->is_foldable(indices)) return;
  for (const std::int64_t index : read<std::int64_t>(indices.with(distinct_part(indices)))) {
    if (index < -extent || index >= extent)
      fail("the index {} is outside an axis of extent {}", index, extent);
  }
}

Value gather(const Value& data, const Value& indices, int axis) {
  check_indices(indices, data.shape[axis]);
  const Shape shape = replaced(data.shape, axis, indices.shape);
  Value source = data;
  source.shape = shape;
  if (std::optional<AffineIndices> affine = as_affine(indices, data.shape[axis])) {
    element_count(shape);  // This throws if the shape is too large.
    for (std::int64_t& step : affine->steps) step *= data.strides[axis];
    source.offset += affine->start * data.strides[axis];
    source.strides = replaced(data.strides, axis, affine->steps);
    return source;
  }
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

Value component_of(const Value& tuples, std::int64_t index) {
  const int last = tuples.rank() - 1;
  const Shape shape(tuples.shape.begin(), tuples.shape.end() - 1);
  const auto* join = std::get_if<Concat>(tuples.builder->writer_of(tuples));
  if (join != nullptr && join->axis == last && join->output.shape == tuples.shape &&
      join->output.strides == tuples.strides && tuples.offset == 0) {
    for (const View& part : join->inputs) {
      if (index < part.shape[last]) return reshape(slice(tuples.with(part), last, index, 1), shape);
      index -= part.shape[last];
    }
  }
  return reshape(slice(tuples, last, index, 1), shape);
}

std::optional<Value> assign_slice(const Value& data, const Value& tuples, const Value& updates) {
  if (tuples.rank() == 0 || tuples.shape.back() > data.rank() || tuples.count() == 0) return std::nullopt;
  const auto depth = static_cast<int>(tuples.shape.back());
  const Shape grid(tuples.shape.begin(), tuples.shape.end() - 1);
  const Shape row(data.shape.begin() + depth, data.shape.end());
  if (updates.shape != joined(grid, row)) return std::nullopt;
  require_same_type(data, updates);

  // Each component must be constant, or count up along the next axis of the grid that is longer than 1.
  Shape starts;
  Shape box;
  const auto is_long = [](std::int64_t extent) { return extent > 1; };
  auto next = std::ranges::find_if(grid, is_long);
  for (int axis = 0; axis < depth; ++axis) {
    const Value indices = component_of(tuples, axis);
    check_indices(indices, data.shape[axis]);
    const std::optional<AffineIndices> affine = as_affine(indices, data.shape[axis]);
    if (!affine) return std::nullopt;
    starts.push_back(affine->start);
    box.push_back(1);
    Strides steps(grid.size(), 0);
    if (affine->steps == steps) continue;
    if (next != grid.end()) steps[next - grid.begin()] = 1;
    if (affine->steps != steps) return std::nullopt;
    box.back() = *next;
    next = std::find_if(next + 1, grid.end(), is_long);
  }
  if (next != grid.end()) return std::nullopt;
  return splice(data, reshape(updates, joined(box, row)), starts, 0);
}

Value one_hot(const Value& indices, int axis, std::int64_t depth, const Value& values, bool wraps) {
  const Shape before(indices.shape.begin(), indices.shape.begin() + axis);
  const Shape after(indices.shape.begin() + axis, indices.shape.end());
  const Value matrix = reshape(indices, {element_count(before), 1, element_count(after)});
  const Value output = values.builder->allocate(values.type, {matrix.shape[0], depth, matrix.shape[2]});
  values.builder->emit(OneHot{expand(matrix, output.shape), wraps ? depth : 0, values, output});
  return reshape(output, joined(joined(before, {depth}), after));
}

Value top_k_indices(const Value& x, int axis, std::int64_t count, bool largest) {
  if (count < 0 || count > x.shape[axis])
    fail("it takes {} elements from an axis of extent {}", count, x.shape[axis]);
  Value output = x.builder->allocate(DataType::Int64, replaced(x.shape, axis, {count}));
  x.builder->emit(TopK{move_axis(x, axis, x.rank() - 1), largest, move_axis(output, axis, x.rank() - 1)});
  return output;
}

}  // namespace impasto
