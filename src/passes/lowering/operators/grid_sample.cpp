// GridSample. Bilinear and nearest sampling in 2D have a primitive. Other ranks and cubic sampling lower to
// weighted sums of gathers.
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

/// One term of the weighted sum, for every point of the grid. Both values are [batch, 1, point].
struct SampleTap {
  Value position;
  Value weight;
};

/// These two are Keys' cubic kernel with a = -0.75, for distances up to 1 and from 1 to 2.
Value near_weight(const Value& x) { return (x * 1.25 - 2.25) * x * x + 1; }
Value far_weight(const Value& x) { return (((x - 5) * x + 8) * x - 4) * -0.75; }

/// Returns the taps along one axis. Their positions are integer-valued floats, and may lie outside the image.
std::vector<SampleTap> taps_around(const Value& center, std::string_view mode) {
  if (mode == "nearest") return {{map(Op::Round, center), filled(*center.builder, center.type, {}, 1)}};
  const Value first = map(Op::Floor, center);
  const Value past = center - first;
  if (mode.ends_with("linear")) return {{first, 1 - past}, {first + 1, past}};
  return {{first - 1, far_weight(past + 1)},
          {first, near_weight(past)},
          {first + 1, near_weight(1 - past)},
          {first + 2, far_weight(2 - past)}};
}

/// Reflects a position about the centres of the outermost pixels if `is_aligned`, and else about their edges.
Value reflected(const Value& position, double extent, bool is_aligned) {
  const double period = is_aligned ? 2 * extent - 2 : 2 * extent;
  if (period == 0) return position;
  const Value folded = position - map(Op::Floor, position / period) * period;
  return map(Op::Min, folded, (is_aligned ? period : period - 1) - folded);
}

/// Returns the taps along one axis, with int64 positions inside it. `coordinate` runs from -1 to 1.
std::vector<SampleTap> taps_along(const Call& call, const Value& coordinate, double extent) {
  const bool is_aligned = call.flag("align_corners");
  const std::string padding = call.text("padding_mode", "zeros");
  const Value center =
      is_aligned ? (coordinate + 1) * ((extent - 1) / 2) : ((coordinate + 1) * extent - 1) * 0.5;
  std::vector<SampleTap> taps = taps_around(center, call.text("mode", "linear"));
  for (auto& [position, weight] : taps) {
    if (padding == "reflection") position = reflected(position, extent, is_aligned);
    const Value inside = clamp(position, 0, extent - 1);
    if (padding == "zeros") weight = select(map(Op::Equal, inside, position), weight, 0);
    position = cast(inside, DataType::Int64);
  }
  return taps;
}

/// Returns the outer product of the taps over the outer axes and those along the next axis, of this extent.
std::vector<SampleTap> outer_product(const std::vector<SampleTap>& outer, const std::vector<SampleTap>& inner,
                                     double extent) {
  std::vector<SampleTap> taps;
  for (const SampleTap& a : outer) {
    const Value start = a.position * extent;
    for (const SampleTap& b : inner) taps.push_back({start + b.position, a.weight * b.weight});
  }
  return taps;
}

SampleAxis rule_of(const Call& call) {
  const std::string padding = call.text("padding_mode", "zeros");
  return {.border = padding == "zeros"    ? Border::Constant
                    : padding == "border" ? Border::Edge
                                          : Border::Reflect,
          .is_aligned = call.flag("align_corners"),
          .is_nearest = call.text("mode", "linear") == "nearest"};
}

Value lower_grid_sample(const Call& call) {
  constexpr int kMaxAxes = 3;
  const Value& x = call.input(0);
  const Value& grid = call.input(1);
  const int axes = x.rank() - 2;
  if (axes < 1 || axes > kMaxAxes || grid.rank() != x.rank() || grid.shape[0] != x.shape[0] ||
      grid.shape.back() != axes) {
    fail("a grid of shape {} does not fit an input of shape {}", to_string(grid.shape), to_string(x.shape));
  }
  if (std::ranges::max(x.shape) > SampleAxis::kMaxPixels)
    fail("the shape {} is too large", to_string(x.shape));
  if (axes == 2 && !call.text("mode", "linear").ends_with("cubic") && !call.builder().is_for_training()) {
    const Value image = grid_sample(to_image(cast(x, DataType::Float32)), to_float32(grid), rule_of(call));
    return cast(from_image(image, 4), x.type);
  }

  const std::int64_t count = span_of(grid.shape, 1, axes + 1);
  std::vector<SampleTap> taps;
  for (int axis = 0; axis < axes; ++axis) {
    // A grid point lists the innermost axis first.
    const Value coordinate =
        reshape(to_float32(slice(grid, axes + 1, axes - 1 - axis, 1)), {x.shape[0], 1, count});
    const auto extent = static_cast<double>(x.shape[2 + axis]);
    const std::vector<SampleTap> along = taps_along(call, coordinate, extent);
    taps = axis == 0 ? along : outer_product(taps, along, extent);
  }

  const Value pixels =
      reshape(cast(x, DataType::Float32), {x.shape[0], x.shape[1], span_of(x.shape, 2, x.rank())});
  std::optional<Value> sum;
  for (const auto& [position, weight] : taps) {
    const Value term = gather_elements(pixels, expand(position, {x.shape[0], x.shape[1], count}), 2) * weight;
    sum = sum ? *sum + term : term;
  }
  const Shape shape = joined({x.shape[0], x.shape[1]}, {grid.shape.begin() + 1, grid.shape.end() - 1});
  return cast(reshape(*sum, shape), x.type);
}

constexpr auto kGridSampleOperators = std::to_array<Operator>({
    {"GridSample", 16, 2,
     "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection",
     lower_grid_sample},
});

}  // namespace

Operators grid_sample_operators() { return kGridSampleOperators; }

}  // namespace impasto::lowering
