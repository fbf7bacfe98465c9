// Maxima and averages over windows.
#include <algorithm>
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/windows.h"

namespace impasto::lowering {
namespace {

template <Pool::Kind kind>
Value global_pool(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  return reduce(kind == Pool::Kind::Max ? Reduce::Kind::Max : Reduce::Kind::Mean, x, axis_range(2, x.rank()));
}

bool covers_the_axis(const Slide& slide) {
  return slide.taps == slide.input && slide.dilation == 1 && slide.before == 0 && slide.output == 1;
}

/// Pools the rows and columns of [batch, channel, row, column].
Value pool_planes(const Call& call, Pool::Kind kind, const Value& x, const Slide& rows,
                  const Slide& columns) {
  const bool counts_padding = call.flag("count_include_pad");
  const auto axis_of = [&](const Slide& slide) {
    return Pool::Axis{slide.taps,
                      slide.stride,
                      slide.dilation,
                      -slide.before,
                      counts_padding ? -slide.before : 0,
                      slide.input + (counts_padding ? slide.after : 0)};
  };
  return from_image(pool(to_image(x), {.kind = kind, .rows = axis_of(rows), .columns = axis_of(columns)},
                         rows.output, columns.output),
                    4);
}

template <Pool::Kind kind>
Value window_pool(const Call& call) {
  const DataType type = call.input(0).type;
  const std::vector<Slide> slides = slides_of(call, call.input(0).shape, call.integers("kernel_shape"));
  if (std::ranges::all_of(slides, covers_the_axis)) return global_pool<kind>(call);

  Value x = cast(call.input(0), DataType::Float32);
  if (slides.size() == 2) return cast(pool_planes(call, kind, x, slides[0], slides[1]), type);
  // Both kinds are separable, so other ranks go an axis at a time.
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Slide& slide = slides[axis - 2];
    Shape shape = x.shape;
    const Value rows = reshape(
        x, {span_of(shape, 0, axis), span_of(shape, axis, axis + 1), span_of(shape, axis + 1, x.rank())});
    shape[axis] = slide.output;
    x = reshape(move_axis(pool_planes(call, kind, insert_axis(move_axis(rows, 2, 1), 2), {}, slide), 1, 3),
                shape);
  }
  return cast(x, type);
}

// `storage_order` bears only on MaxPool's second output, which is refused.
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
     window_pool<Pool::Kind::Max>},
});

}  // namespace

Operators pooling_operators() { return kPoolingOperators; }

}  // namespace impasto::lowering
