// Max and average pooling.
#include <algorithm>
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/conv_axes.h"

namespace impasto::lowering {
namespace {

template <Pool::Kind kind>
Value global_pool(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  return reduce(kind == Pool::Kind::Max ? Reduce::Kind::Max : Reduce::Kind::Mean, x, axis_range(2, x.rank()));
}

bool covers_the_axis(const ConvAxis& conv_axis) {
  return conv_axis.taps == conv_axis.input && conv_axis.dilation == 1 && conv_axis.before == 0 &&
         conv_axis.output == 1;
}

/// Pools the rows and columns of [batch, channel, row, column].
Value pool_planes(const Call& call, Pool::Kind kind, const Value& x, const ConvAxis& rows,
                  const ConvAxis& columns) {
  const bool counts_padding = call.flag("count_include_pad");
  const auto axis_of = [&](const ConvAxis& conv_axis) {
    return Pool::Axis{conv_axis.taps,
                      conv_axis.stride,
                      conv_axis.dilation,
                      -conv_axis.before,
                      counts_padding ? -conv_axis.before : 0,
                      conv_axis.input + (counts_padding ? conv_axis.after : 0)};
  };
  return from_image(pool(to_image(x), {.kind = kind, .rows = axis_of(rows), .columns = axis_of(columns)},
                         rows.output, columns.output),
                    4);
}

template <Pool::Kind kind>
Value window_pool(const Call& call) {
  const DataType type = call.input(0).type;
  const std::vector<ConvAxis> conv_axes =
      conv_axes_of(call, call.input(0).shape, call.integers("kernel_shape"));
  if (std::ranges::all_of(conv_axes, covers_the_axis)) return global_pool<kind>(call);

  Value x = cast(call.input(0), DataType::Float32);
  if (conv_axes.size() == 2) return cast(pool_planes(call, kind, x, conv_axes[0], conv_axes[1]), type);
  // Both kinds of pooling are separable, so other ranks are pooled one axis at a time.
  for (int axis = 2; axis < x.rank(); ++axis) {
    const ConvAxis& conv_axis = conv_axes[axis - 2];
    Shape shape = x.shape;
    const Value rows = reshape(
        x, {span_of(shape, 0, axis), span_of(shape, axis, axis + 1), span_of(shape, axis + 1, x.rank())});
    shape[axis] = conv_axis.output;
    x = reshape(
        move_axis(pool_planes(call, kind, insert_axis(move_axis(rows, 2, 1), 2), {}, conv_axis), 1, 3),
        shape);
  }
  return cast(x, type);
}

/// Returns the taps of each window along new last axes. Taps outside the input have the value `filling`.
Value windows_of(const Value& x, const std::vector<ConvAxis>& conv_axes, double filling) {
  Shape before(2);
  Shape after(2);
  for (const ConvAxis& conv_axis : conv_axes) {
    before.push_back(conv_axis.before);
    after.push_back((conv_axis.output - 1) * conv_axis.stride + conv_axis.reach() - conv_axis.before -
                    conv_axis.input);
  }
  Value windows = pad(x, before, after, Border::Constant, filling);
  for (int axis = 2; const ConvAxis& conv_axis : conv_axes)
    windows =
        unfold(windows, axis++, {conv_axis.taps, conv_axis.output, conv_axis.stride, conv_axis.dilation});
  return windows;
}

/// Returns MaxPool's indices: the flat input position at which each of the `maxima` first occurs in its
/// window.
Value positions_of(const Call& call, const Value& maxima) {
  const Value& x = call.input(0);
  const std::vector<ConvAxis> conv_axes = conv_axes_of(call, x.shape, call.integers("kernel_shape"));
  const Shape map_shape(x.shape.begin() + 2, x.shape.end());
  const std::int64_t pixels = element_count(map_shape);
  const auto nowhere = static_cast<double>(pixels);

  const Value numbers =
      windows_of(reshape(iota(call.builder(), pixels), joined({1, 1}, map_shape)), conv_axes, nowhere);
  const Value is_largest = map(Op::Equal, windows_of(x, conv_axes, 0),
                               reshape(maxima, joined(maxima.shape, Shape(conv_axes.size(), 1))));
  const Value first =
      reduce(Reduce::Kind::Min, select(is_largest, numbers, nowhere), axis_range(x.rank(), numbers.rank()));
  Value pixel = map(Op::Min, reshape(first, maxima.shape), nowhere - 1);
  if (call.flag("storage_order")) {  // The spatial axes are in column-major order.
    const Value reversed = reshape(iota(call.builder(), pixels), {map_shape.rbegin(), map_shape.rend()});
    AxisOrder order = axis_range(0, reversed.rank());
    std::ranges::reverse(order);
    pixel = gather(reshape(transpose(reversed, order), {pixels}), pixel, 0);
  }
  const Value maps = iota(call.builder(), span_of(x.shape, 0, 2));
  return reshape(maps, joined({x.shape[0], x.shape[1]}, Shape(conv_axes.size(), 1))) * nowhere + pixel;
}

Value max_pool(const Call& call) {
  Value maxima = window_pool<Pool::Kind::Max>(call);
  if (call.has_output(1)) call.set_output(1, positions_of(call, maxima));
  return maxima;
}

constexpr auto kPoolingOperators = std::to_array<Operator>({
    {"AveragePool", 1, 1,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode count_include_pad dilations kernel_shape pads "
     "strides",
     window_pool<Pool::Kind::Average>},
    {"GlobalAveragePool", 1, 1, "", global_pool<Pool::Kind::Average>},
    {"GlobalMaxPool", 1, 1, "", global_pool<Pool::Kind::Max>},
    {"MaxPool", 1, 1,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode dilations kernel_shape pads storage_order "
     "strides",
     max_pool, 2},
});

}  // namespace

Operators pooling_operators() { return kPoolingOperators; }

}  // namespace impasto::lowering
