// Gradients of padding, pooling and resampling. Most are linear along each axis, so their gradient is a
// resampling by the transposed table.
#include <numeric>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "train/gradients/rules.h"

namespace impasto::train {
namespace {

using Table = Resample::Axis;

/// `extent` is that of the input.
Table transposed(const Table& table, std::int64_t extent) {
  std::vector<std::vector<std::size_t>> uses(extent);
  for (std::size_t tap = 0; tap < table.positions.size(); ++tap) {
    if (table.weights[tap] != 0) uses[table.positions[tap]].push_back(tap);
  }
  Table result;
  for (const auto& taps : uses) result.taps = std::max(result.taps, static_cast<int>(taps.size()));
  std::int32_t position = 0;  // Taps of no weight stay near the others.
  for (const auto& taps : uses) {
    for (int k = 0; k < result.taps; ++k) {
      if (k < std::ssize(taps)) position = static_cast<std::int32_t>(taps[k] / table.taps);
      result.positions.push_back(position);
      result.weights.push_back(k < std::ssize(taps) ? table.weights[taps[k]] : 0);
    }
  }
  return result;
}

/// Adds what a border repeats to where it came from.
Value folded_back(const Value& g, int axis, std::int64_t before, std::int64_t extent, Border border) {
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

Table averaging(const Pool::Axis& window, std::int64_t inputs, std::int64_t outputs) {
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

/// Flat parts of a picture have equal values, of which only the first in each window gets the gradient.
void differentiate_maxima(const Pool& pool, Tape& tape) {
  const Value x = tape.value(pool.input);
  const Shape& shape = pool.output.shape;
  const auto after = [&](const Pool::Axis& window, ImageAxis axis) {
    return (shape[axis] - 1) * window.stride + (window.taps - 1) * window.dilation + 1 + window.origin -
           x.shape[axis];
  };
  const auto windows_in = [&](const Value& image) {  // [batch, row, tap row, column, tap column, channel]
    const Value down = unfold(image, Row, {pool.rows.taps, shape[Row], pool.rows.stride, pool.rows.dilation});
    return transpose(
        unfold(down, Column, {pool.columns.taps, shape[Column], pool.columns.stride, pool.columns.dilation}),
        {Batch, Row, 4, Column, 5, Channel});
  };
  const auto per_window = [&](const Value& image) { return insert_axis(insert_axis(image, 2), 4); };
  const Shape before{0, -pool.rows.origin, -pool.columns.origin, 0};
  const Value padded = pad(x, before, {0, after(pool.rows, Row), after(pool.columns, Column), 0},
                           Border::Constant, -std::numeric_limits<double>::infinity());
  const Value windows = windows_in(padded);

  const std::int64_t taps = std::int64_t{pool.rows.taps} * pool.columns.taps;
  const Value ranks = reshape(static_cast<double>(taps) - cast(iota(*x.builder, taps), x.type),
                              {pool.rows.taps, 1, pool.columns.taps, 1});
  const Value claims = cast(map(Op::Equal, windows, per_window(tape.value(pool.output))), x.type) * ranks;
  const Value gradient = cast(map(Op::Equal, claims, reduce(Reduce::Kind::Max, claims, {2, 4})), x.type) *
                         per_window(tape.gradient(pool.output));

  const auto abuts = [](const Pool::Axis& window) {
    return window.taps == window.stride && window.dilation == 1;
  };
  if (padded.storage == x.storage && abuts(pool.rows) && abuts(pool.columns))
    return tape.add(padded, reshape(gradient, padded.shape));

  // Windows overlap or reach outside, so each tap adds its own share.
  const auto inside = [&](const Pool::Axis& window, ImageAxis axis, std::int64_t tap) {
    const std::int64_t start = window.origin + tap * window.dilation;
    const std::int64_t first = std::max<std::int64_t>(-divide_down(start, window.stride), 0);
    const std::int64_t end = std::min(divide_down(x.shape[axis] - 1 - start, window.stride) + 1, shape[axis]);
    return std::tuple(first, end - first, start + first * window.stride);
  };
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const auto [top, rows, row] = inside(pool.rows, Row, tap / pool.columns.taps);
    const auto [left, columns, column] = inside(pool.columns, Column, tap % pool.columns.taps);
    if (rows <= 0 || columns <= 0) continue;
    const Value own =
        reshape(slice(slice(gradient, 2, tap / pool.columns.taps, 1), 4, tap % pool.columns.taps, 1), shape);
    tape.add(slice(slice(x, Row, row, rows, pool.rows.stride), Column, column, columns, pool.columns.stride),
             slice(slice(own, Row, top, rows), Column, left, columns));
  }
}

}  // namespace

void differentiate(const Pad& padding, Tape& tape) {
  Value g = tape.gradient(padding.output);
  for (int axis = 0; axis < g.rank(); ++axis) {
    const std::int64_t extent = padding.input.shape[axis];
    if (extent == g.shape[axis]) continue;
    g = padding.border == Border::Constant
            ? slice(g, axis, padding.before[axis], extent)
            : folded_back(g, axis, padding.before[axis], extent, padding.border);
  }
  tape.add(padding.input, g);
}

void differentiate(const Pool& windows, Tape& tape) {
  if (windows.kind == Pool::Kind::Max) return differentiate_maxima(windows, tape);
  const auto table = [&](const Pool::Axis& window, ImageAxis axis) {
    return averaging(window, windows.input.shape[axis], windows.output.shape[axis]);
  };
  differentiate(
      Resample{windows.input, table(windows.rows, Row), table(windows.columns, Column), windows.output},
      tape);
}

void differentiate(const Resample& step, Tape& tape) {
  tape.add(step.input, resample(tape.gradient(step.output), transposed(step.rows, step.input.shape[Row]),
                                transposed(step.columns, step.input.shape[Column])));
}

}  // namespace impasto::train
