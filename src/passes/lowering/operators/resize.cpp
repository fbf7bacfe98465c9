// Resize, and its predecessor Upsample.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/resize_table.h"

namespace impasto::lowering {
namespace {

using Kernel = ResizeRule::Kernel;
using Coordinates = ResizeRule::Coordinates;
using Rounding = ResizeRule::Rounding;
using ResizedAxes = std::vector<ResizedAxis>;

/// Parses a string attribute into an enum. `names` are in the enum's order, and the first is the default.
template <class Choice>
Choice choice(const Call& call, std::string_view attribute, std::initializer_list<std::string_view> names) {
  const std::string given = call.text(attribute, std::string(*names.begin()));
  return static_cast<Choice>(std::ranges::find(names, given) - names.begin());
}

ResizeRule resize_rule_of(const Call& call) {
  return {
      choice<Kernel>(call, "mode", {"nearest", "linear", "cubic"}),
      choice<Coordinates>(call, "coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      choice<Rounding>(call, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.float32("cubic_coeff_a", -0.75F),
      call.flag("exclude_outside"),
      call.flag("antialias")};
}

ResizedAxes unchanged_axes(const Shape& shape) {
  ResizedAxes axes;
  for (const std::int64_t extent : shape) axes.push_back({extent, extent, 1, static_cast<float>(extent)});
  return axes;
}

void set_scales(ResizedAxes& axes, const std::vector<int>& chosen, const std::vector<float>& scales) {
  if (scales.size() != chosen.size()) fail("it has {} scales for {} axes", scales.size(), chosen.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    ResizedAxis& axis = axes[chosen[i]];
    if (!(scales[i] > 0) || !std::isfinite(scales[i])) fail("it has the scale {}", scales[i]);
    axis.scale = scales[i];
    axis.length = static_cast<float>(axis.input) * axis.scale;
    if (axis.scale != 1) axis.output = convert<std::int64_t>(axis.length);
  }
}

void set_sizes(ResizedAxes& axes, const std::vector<int>& chosen, const Shape& sizes,
               std::string_view policy) {
  if (sizes.size() != chosen.size()) fail("it has {} sizes for {} axes", sizes.size(), chosen.size());
  std::vector<float> scales;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    ResizedAxis& axis = axes[chosen[i]];
    axis.output = sizes[i];
    axis.length = static_cast<float>(sizes[i]);
    axis.scale = scales.emplace_back(axis.length / static_cast<float>(std::max<std::int64_t>(axis.input, 1)));
  }
  if (policy == "stretch") return;
  for (const int index : chosen) {
    ResizedAxis& axis = axes[index];
    axis.scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    axis.length = static_cast<float>(axis.input) * axis.scale;
    axis.output = convert<std::int64_t>(std::round(axis.length));
  }
}

void set_region(ResizedAxes& axes, const std::vector<int>& chosen, const std::vector<float>& region) {
  if (region.size() != 2 * chosen.size())
    fail("its region has {} numbers for {} axes", region.size(), chosen.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    axes[chosen[i]].start = region[i];
    axes[chosen[i]].end = region[chosen.size() + i];
  }
}

/// Resizes one axis. Nearest is bit-exact for every type, and the other kernels compute in float32.
Value resize_one_axis(const Value& x, int axis, const ResizeRule& rule, const ResizedAxis& resized) {
  Resample::Axis table = resize_table(rule, resized);
  if (rule.kernel == Kernel::Nearest) {
    return gather(x, int64_vector(*x.builder, Shape(table.positions.begin(), table.positions.end())), axis);
  }
  Shape shape = x.shape;
  const Value image =
      reshape(x, {span_of(shape, 0, axis), 1, shape[axis], span_of(shape, axis + 1, x.rank())});
  shape[axis] = resized.output;
  return reshape(resample(image, resize_table(rule, {}), std::move(table)), shape);
}

Value resize_axes(Value x, const ResizeRule& rule, const ResizedAxes& axes) {
  if (x.rank() == 4 && x.type == DataType::Float32 && axes[0].is_unchanged()) {
    const auto table = [&](int axis) { return resize_table(rule, axes[axis]); };
    if (axes[1].is_unchanged()) return from_image(resample(to_image(x), table(2), table(3)), 4);
    if (axes[3].is_unchanged()) return resample(x, table(1), table(2));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!axes[axis].is_unchanged()) x = resize_one_axis(x, axis, rule, axes[axis]);
  }
  return x;
}

Value resized(const Value& x, const ResizeRule& rule, const ResizedAxes& axes) {
  if (std::ranges::all_of(axes, &ResizedAxis::is_unchanged)) return x;
  Shape shape;
  for (const ResizedAxis& axis : axes) shape.push_back(axis.output);
  if (element_count(shape) == 0) return filled(*x.builder, x.type, shape, 0);
  if (x.count() == 0) fail("its input is empty");
  const auto only_repeats = [](const ResizedAxis& axis) { return axis.is_unchanged() || axis.input == 1; };
  if (std::ranges::all_of(axes, only_repeats)) return expand(x, shape);
  if (rule.kernel == Kernel::Nearest) return resize_axes(x, rule, axes);
  return cast(resize_axes(cast(x, DataType::Float32), rule, axes), x.type);
}

/// Writes `fill` where a crop extends outside the input.
Value extrapolated(Value x, const ResizedAxes& axes, double fill) {
  for (int index = 0; index < x.rank() && x.count() > 0; ++index) {
    const ResizedAxis& axis = axes[index];
    if (axis.is_unchanged()) continue;
    Tensor is_outside = x.builder->new_tensor(DataType::Bool, {axis.output});
    for (std::int64_t i = 0; i < axis.output; ++i) {
      const float position = source_position(Coordinates::Crop, axis, i);
      is_outside.values<bool>()[i] = position < 0 || position > static_cast<float>(axis.input - 1);
    }
    x = select(along_axis(x.builder->constant(is_outside), index, x.rank()), fill, x);
  }
  return x;
}

Value resize(const Call& call) {
  const Value& x = call.input(0);
  const ResizeRule rule = resize_rule_of(call);
  const std::vector<int> chosen =
      call.has("axes") ? resolve_axes(call.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const auto is_given = [&](int index) { return call.has_input(index) && call.input(index).count() > 0; };
  if (is_given(2) == is_given(3)) fail("it needs either scales or sizes");

  ResizedAxes axes = unchanged_axes(x.shape);
  if (is_given(2)) {
    set_scales(axes, chosen, read<float>(call.input(2)));
  } else {
    set_sizes(axes, chosen, read_integers(call.input(3)), call.text("keep_aspect_ratio_policy", "stretch"));
  }
  if (rule.coordinates != Coordinates::Crop) return resized(x, rule, axes);
  if (is_given(1)) set_region(axes, chosen, read<float>(call.input(1)));
  return extrapolated(resized(x, rule, axes), axes, call.float32("extrapolation_value", 0));
}

Value upsample(const Call& call) {
  const Value& x = call.input(0);
  ResizedAxes axes = unchanged_axes(x.shape);
  set_scales(axes, axis_range(0, x.rank()),
             call.has("scales") ? call.floats("scales") : read<float>(call.input(1)));
  const Kernel kernel = call.text("mode", "nearest") == "nearest" ? Kernel::Nearest : Kernel::Linear;
  return resized(x, {kernel, Coordinates::Asymmetric, Rounding::ByDirection}, axes);
}

constexpr auto kResizeOperators = std::to_array<Operator>({
    {"Resize", 10, 2, "mode=nearest|linear", upsample},
    {"Resize", 11, 4,
     "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
     "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
     "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize",
     resize},
    {"Upsample", 7, 1, "mode=nearest|linear|bilinear scales", upsample},
    {"Upsample", 9, 2, "mode=nearest|linear|bilinear", upsample},
});

}  // namespace

Operators resize_operators() { return kResizeOperators; }

}  // namespace impasto::lowering
