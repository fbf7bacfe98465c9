// Operators that select or generate elements by index.
#include <algorithm>
#include <array>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/masked_assignment.h"

namespace impasto::lowering {
namespace {

Value gather_input(const Call& call) {
  return gather(call.input(0), call.input(1), call.axis(call.input(0).rank(), 0));
}

Value gather_input_elements(const Call& call) {
  return gather_elements(call.input(0), call.input(1), call.axis(call.input(0).rank(), 0));
}

Value from_front(const Value& indices, std::int64_t extent) {
  return select(map(Op::Less, indices, 0), indices + static_cast<double>(extent), indices);
}

/// Data with its leading axes flattened into one, and the linear index along it for each index tuple.
struct Lookup {
  Value rows;
  Value positions;
};

/// Linearises the index tuples of GatherND or ScatterND. The first `batch_axes` axes of `data` and `tuples`
/// are shared batch axes.
Lookup look_up(const Value& data, const Value& tuples, std::int64_t batch_axes) {
  require_rank(tuples, 1);
  const int last = tuples.rank() - 1;
  if (batch_axes < 0 || batch_axes > last || tuples.shape[last] > data.rank() - batch_axes ||
      !std::equal(data.shape.begin(), data.shape.begin() + batch_axes, tuples.shape.begin())) {
    fail("indices of shape {} do not fit data of shape {}", to_string(tuples.shape), to_string(data.shape));
  }
  const auto first = static_cast<int>(batch_axes);
  const auto end = static_cast<int>(first + tuples.shape[last]);
  const Shape shape(tuples.shape.begin(), tuples.shape.end() - 1);

  Shape batch = shape;
  std::fill(batch.begin() + first, batch.end(), 1);
  Value position = expand(reshape(iota(*data.builder, element_count(batch)), batch), shape);
  for (int axis = first; axis < end; ++axis) {
    const Value indices = component_of(tuples, axis - first);
    check_indices(indices, data.shape[axis]);
    position = position * static_cast<double>(data.shape[axis]) +
               from_front(cast(indices, DataType::Int64), data.shape[axis]);
  }
  const Shape rows = joined({span_of(data.shape, 0, end)}, {data.shape.begin() + end, data.shape.end()});
  return {reshape(data, rows), position};
}

Value gather_nd(const Call& call) {
  const auto [rows, positions] = look_up(call.input(0), call.input(1), call.integer("batch_dims", 0));
  return gather(rows, positions, 0);
}

std::optional<Op> reduction_of(const Call& call) {
  const std::string name = call.text("reduction", "none");
  if (name == "none") return std::nullopt;
  return name == "add" ? Op::Add : name == "mul" ? Op::Mul : name == "max" ? Op::Max : Op::Min;
}

/// Scatters with the node's reduction. A mean includes the old element, and is rounded down for integers.
Value scattered(const Call& call, const Value& data, const Value& indices, const Value& updates, int axis) {
  if (call.text("reduction", "none") != "mean")
    return scatter(data, indices, updates, axis, reduction_of(call));
  require_same_type(data, updates);
  const DataType wide = is_float(data.type) || data.type == DataType::UInt64 ? data.type : DataType::Int64;
  const auto ones = [&](const Value& like) { return filled(call.builder(), wide, like.shape, 1); };
  const Value sum = scatter(cast(data, wide), indices, cast(updates, wide), axis, Op::Add);
  const Value count = scatter(ones(data), indices, ones(updates), axis, Op::Add);
  if (is_float(wide)) return sum / count;
  return cast(sum / count - cast(map(Op::Less, map(Op::Remainder, sum, count), 0), wide), data.type);
}

Value scatter_elements(const Call& call) {
  return scattered(call, call.input(0), call.input(1), call.input(2), call.axis(call.input(0).rank(), 0));
}

Value scatter_nd(const Call& call) {
  if (!reduction_of(call)) {
    if (std::optional<Value> result = masked_assignment(call)) return *result;
    if (std::optional<Value> result = assign_slice(call.input(0), call.input(1), call.input(2)))
      return *result;
  }
  const auto [rows, positions] = look_up(call.input(0), call.input(1), 0);
  const Value& updates = call.input(2);
  const Shape row(rows.shape.begin() + 1, rows.shape.end());
  if (updates.shape != joined(positions.shape, row)) {
    fail("its updates have the shape {}, not {}", to_string(updates.shape),
         to_string(joined(positions.shape, row)));
  }
  const Shape shape = joined({positions.count()}, row);
  const Value indices = expand(along_axis(positions, 0, rows.rank()), shape);
  return reshape(scattered(call, rows, indices, reshape(updates, shape), 0), call.input(0).shape);
}

Value one_hot_of_input(const Call& call) {
  const int axis = call.axis(call.input(0).rank() + 1, -1);
  const auto depth = read_scalar<std::int64_t>(call.input(1));
  if (depth < 1) fail("its depth is {}", depth);
  const Value values = reshape(call.input(2), {2});
  const Value& given = call.input(0);
  const Value indices = given.type == DataType::Int32 ? given : cast(given, DataType::Int64);
  return one_hot(indices, axis, depth, values, call.opset() >= 11);  // Negative indices came with opset 11.
}

/// Lowers TopK. The result is sorted even if the node does not ask for that.
Value top_k(const Call& call) {
  const Value& x = call.input(0);
  const int axis = call.axis(x.rank(), -1);
  const std::int64_t count = call.has_input(1) ? read_scalar<std::int64_t>(call.input(1)) : call.integer("k");
  const Value positions = top_k_indices(x, axis, count, call.flag("largest", true));
  call.set_output(1, positions);
  return gather_elements(x, positions, axis);
}

/// Returns the row-major positions of the non-zero elements. Their number is an extent of the result, so `x`
/// must be known at plan time.
Shape nonzero_positions(const Value& x) {
  const std::vector<double> elements = read<double>(x);
  Shape positions;
  for (std::int64_t position = 0; position < std::ssize(elements); ++position) {
    if (elements[position] != 0) positions.push_back(position);
  }
  return positions;
}

Value nonzero(const Call& call) {
  const Value& x = call.input(0);
  const Shape positions = nonzero_positions(x);
  const Strides strides = dense_strides(x.shape);
  Tensor indices = call.builder().new_tensor(DataType::Int64, {x.rank(), std::ssize(positions)});
  auto next = indices.values<std::int64_t>().begin();
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const std::int64_t position : positions) *next++ = position / strides[axis] % x.shape[axis];
  }
  return call.builder().constant(indices);
}

Value compress(const Call& call) {
  const Value x = call.has("axis") ? call.input(0) : reshape(call.input(0), {call.input(0).count()});
  return gather(x, int64_vector(call.builder(), nonzero_positions(call.input(1))), call.axis(x.rank(), 0));
}

Value eye_like(const Call& call) {
  const Value& x = call.input(0);
  if (x.rank() != 2) fail("it takes a matrix, not the shape {}", to_string(x.shape));
  const Value diagonal = iota(call.builder(), x.shape[1]) - insert_axis(iota(call.builder(), x.shape[0]), 1);
  return cast(map(Op::Equal, diagonal, static_cast<double>(call.integer("k", 0))),
              call.type("dtype", x.type));
}

Value trilu(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const double offset = call.has_input(1) ? read_scalar<double>(call.input(1)) : 0;
  const Value diagonal =
      iota(call.builder(), x.shape.back()) - insert_axis(iota(call.builder(), x.shape.end()[-2]), 1);
  return select(
      call.flag("upper", true) ? map(Op::LessEqual, offset, diagonal) : map(Op::LessEqual, diagonal, offset),
      x, 0);
}

/// Multiplies each pixel's normalised coordinates, innermost axis first, by the affine matrix of its image.
Value affine_grid(const Call& call) {
  const Value& matrices = call.input(0);
  const Shape size = read_integers(call.input(1));
  const int axes = static_cast<int>(size.size()) - 2;
  if ((axes != 2 && axes != 3) || matrices.shape != Shape{size[0], axes, axes + 1}) {
    fail("matrices of shape {} do not fit the size {}", to_string(matrices.shape), to_string(size));
  }
  const auto column = [&](int index) {
    return reshape(slice(matrices, 2, index, 1), joined(joined({size[0]}, Shape(axes, 1)), {axes}));
  };
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const auto extent = static_cast<double>(size[2 + axis]);
    const Value index = cast(iota(call.builder(), size[2 + axis]), matrices.type);
    const Value coordinate = call.flag("align_corners") ? index * (2 / std::max(extent - 1, 1.0)) - 1
                                                        : (index * 2 + 1) / extent - 1;
    grid = grid + column(axes - 1 - axis) * along_axis(coordinate, 1 + axis, axes + 2);
  }
  return grid;
}

constexpr auto kIndexingOperators = std::to_array<Operator>({
    {"AffineGrid", 20, 2, "align_corners", affine_grid},
    {"Compress", 9, 2, "axis", compress},
    {"EyeLike", 9, 1, "dtype=<type> k", eye_like},
    {"Gather", 1, 2, "axis", gather_input},
    {"GatherElements", 11, 2, "axis", gather_input_elements},
    {"GatherND", 11, 2, "batch_dims", gather_nd},
    {"NonZero", 9, 1, "", nonzero},
    {"OneHot", 9, 3, "axis", one_hot_of_input},
    {"Scatter", 9, 3, "axis", scatter_elements},
    {"ScatterElements", 11, 3, "axis reduction=none|add|mul|max|min|mean", scatter_elements},
    {"ScatterND", 11, 3, "reduction=none|add|mul|max|min|mean", scatter_nd},
    {"TopK", 1, 1, "axis k", top_k, 2},
    {"TopK", 10, 2, "axis", top_k, 2},
    {"TopK", 11, 2, "axis largest sorted", top_k, 2},
    {"Trilu", 14, 2, "upper", trilu},
});

}  // namespace

Operators indexing_operators() { return kIndexingOperators; }

}  // namespace impasto::lowering
