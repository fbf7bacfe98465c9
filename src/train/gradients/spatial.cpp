// Gradients of padding, pooling and resampling. All but max pooling are separable linear maps, so the
// gradient is generally a resampling by the transposed table.
#include "graph/operations/arithmetic.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "train/gradients/rules.h"

namespace impasto::train {
namespace {

using Table = Resample::Axis;

/// Transposes a resampling table as a sparse matrix. `extent` is the length of the forward input.
Table transposed(const Table& table, std::int64_t extent) {
  std::vector<std::vector<std::size_t>> uses(extent);
  for (std::size_t tap = 0; tap < table.positions.size(); ++tap) {
    if (table.weights[tap] != 0) uses[table.positions[tap]].push_back(tap);
  }
  Table result;
  for (const auto& taps : uses) result.taps = std::max(result.taps, static_cast<int>(taps.size()));
  std::int32_t position = 0;  // Zero-weight filler taps repeat the last position, to stay local.
  for (const auto& taps : uses) {
    for (int k = 0; k < result.taps; ++k) {
      if (k < std::ssize(taps)) position = static_cast<std::int32_t>(taps[k] / table.taps);
      result.positions.push_back(position);
      result.weights.push_back(k < std::ssize(taps) ? table.weights[taps[k]] : 0);
    }
  }
  return result;
}

/// Accumulates the gradient of the padding into the input elements that the border rule copied it from.
Value fold_padding(const Value& g, int axis, std::int64_t before, std::int64_t extent, Border border) {
  Table padding;
  for (std::int64_t i = 0; i < g.shape[axis]; ++i)
    padding.positions.push_back(static_cast<std::int32_t>(resolve_border(i - before, extent, border)));
  padding.weights.assign(padding.positions.size(), 1);

  const AxisOrder order = memory_order(g);
  Shape shape = permuted(g, order).shape;
  const auto place = shape.begin() + inverse(order)[axis];
  const Shape image{element_count({shape.begin(), place}), *place, 1,
                    element_count({place + 1, shape.end()})};
  *place = extent;
  const Value sums =
      resample(reshape(to_float32(transpose(g, order)), image), transposed(padding, extent), {1, {0}, {1}});
  return transpose(reshape(sums, shape), inverse(order));
}

Table averaging_table(const Pool::Axis& window, std::int64_t inputs, std::int64_t outputs) {
  Table table{window.taps};
  for (std::int64_t output = 0; output < outputs; ++output) {
    const auto position = [&](std::int64_t tap) {
      return output * window.stride + window.origin + tap * window.dilation;
    };
    float counted = 0;
    for (int tap = 0; tap < window.taps; ++tap)
      counted += position(tap) >= window.counted_begin && position(tap) < window.counted_end ? 1 : 0;
    for (int tap = 0; tap < window.taps; ++tap) {
      const std::int64_t inside = std::clamp<std::int64_t>(position(tap), 0, inputs - 1);
      table.positions.push_back(static_cast<std::int32_t>(inside));
      table.weights.push_back(inside == position(tap) ? 1 / counted : 0);
    }
  }
  return table;
}

/// The range of pooling windows, along one axis, for which a given tap lies inside the input.
struct TapRange {
  TapRange(const Pool& pool, ImageAxis axis, std::int64_t tap) {
    const Pool::Axis& window = axis == Row ? pool.rows : pool.columns;
    const std::int64_t start = window.origin + tap * window.dilation;
    first = std::max<std::int64_t>(-divide_down(start, window.stride), 0);
    count = std::min(divide_down(pool.input.shape[axis] - 1 - start, window.stride) + 1,
                     pool.output.shape[axis]) -
            first;
    first_input = start + first * window.stride;
  }

  std::int64_t first;
  std::int64_t count;
  std::int64_t first_input;
};

/// Returns whether the windows cover the input exactly, without overlap or padding.
bool tiles_the_input(const Pool& pool) {
  const auto abuts = [&](const Pool::Axis& window, ImageAxis axis) {
    return window.taps == window.stride && window.dilation == 1 && window.origin == 0 &&
           pool.output.shape[axis] * window.taps == pool.input.shape[axis];
  };
  return abuts(pool.rows, Row) && abuts(pool.columns, Column);
}

/// Interleaves the gradients of each tap into one image, for windows that tile the input.
Value interleaved(const std::vector<Value>& taps, const Pool& pool) {
  std::vector<Value> rows;
  for (auto tap = taps.begin(); tap != taps.end(); tap += pool.columns.taps) {
    const Value row = concat({tap, tap + pool.columns.taps}, Channel);
    rows.push_back(reshape(row, {row.shape[Batch], row.shape[Row], row.shape[Column] * row.shape[Channel]}));
  }
  return reshape(concat(rows, 2), pool.input.shape);
}

/// Routes each window's gradient to its first maximum. Flat regions have ties, so each tap takes only the
/// gradient that the taps before it have left.
void differentiate_max_pool(const Pool& pool, Tape& tape) {
  const Value maxima = tape.value(pool.output);
  Value remaining = tape.gradient(pool.output);
  std::vector<Value> tap_gradients;
  for (int tap = 0; tap < pool.rows.taps * pool.columns.taps; ++tap) {
    const TapRange rows(pool, Row, tap / pool.columns.taps);
    const TapRange columns(pool, Column, tap % pool.columns.taps);
    if (rows.count <= 0 || columns.count <= 0) continue;
    const auto reached = [&](const Value& all) {
      return slice(slice(all, Row, rows.first, rows.count), Column, columns.first, columns.count);
    };
    const Value seen =
        slice(slice(tape.value(pool.input), Row, rows.first_input, rows.count, pool.rows.stride), Column,
              columns.first_input, columns.count, pool.columns.stride);
    tap_gradients.push_back(cast(map(Op::Equal, seen, reached(maxima)), remaining.type) * reached(remaining));
    if (!tiles_the_input(pool)) tape.add(seen, tap_gradients.back());
    const Shape after{0, remaining.shape[Row] - rows.first - rows.count,
                      remaining.shape[Column] - columns.first - columns.count, 0};
    remaining =
        remaining - pad(tap_gradients.back(), {0, rows.first, columns.first, 0}, after, Border::Constant);
  }
  if (tiles_the_input(pool)) tape.add(pool.input, interleaved(tap_gradients, pool));
}

}  // namespace

void differentiate(const Pad& padding, Tape& tape) {
  Value g = tape.gradient(padding.output);
  for (int axis = 0; axis < g.rank(); ++axis) {
    const std::int64_t extent = padding.input.shape[axis];
    if (extent == g.shape[axis]) continue;
    g = padding.border == Border::Constant
            ? slice(g, axis, padding.before[axis], extent)
            : fold_padding(g, axis, padding.before[axis], extent, padding.border);
  }
  tape.add(padding.input, g);
}

void differentiate(const Pool& pool, Tape& tape) {
  if (pool.kind == Pool::Kind::Max) return differentiate_max_pool(pool, tape);
  const auto table = [&](const Pool::Axis& window, ImageAxis axis) {
    return averaging_table(window, pool.input.shape[axis], pool.output.shape[axis]);
  };
  differentiate(Resample{pool.input, table(pool.rows, Row), table(pool.columns, Column), pool.output}, tape);
}

void differentiate(const Resample& step, Tape& tape) {
  tape.add(step.input, resample(tape.gradient(step.output), transposed(step.rows, step.input.shape[Row]),
                                transposed(step.columns, step.input.shape[Column])));
}

}  // namespace impasto::train
