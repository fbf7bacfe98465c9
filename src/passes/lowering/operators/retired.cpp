// The experimental operators that left ONNX in opset 10. Models that were converted from Core ML still use
// them.
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

Value affine(const Call& call) { return call.input(0) * call.float32("alpha", 1) + call.float32("beta", 0); }

Value scale_input(const Call& call) { return call.input(0) * call.float32("scale", 1); }

Value image_scaler(const Call& call) {
  Value scaled = scale_input(call);
  require_rank(scaled, 2);
  const std::vector<float> biases = call.has("bias") ? call.floats("bias") : std::vector<float>();
  if (biases.empty()) return scaled;
  const std::int64_t count = std::ssize(biases);
  if (count != scaled.shape[1]) fail("it has {} biases for {} channels", count, scaled.shape[1]);
  const Value bias = cast(call.builder().constant(Tensor::floats({count}, biases)), scaled.type);
  return scaled + along_axis(bias, 1, scaled.rank());
}

/// Lowers Crop. `border` is left, top, right and bottom. `scale`, if given, is the height and the width to
/// keep.
Value crop(const Call& call) {
  Value x = call.input(0);
  const Shape border = call.integers("border");
  const Shape size = call.integers("scale", Shape{});
  if (x.rank() != 4) fail("it takes 4 axes, not the shape {}", to_string(x.shape));
  if (border.size() != 4) fail("its border has {} numbers, not 4", border.size());
  if (!size.empty() && size.size() != 2) fail("its scale has {} numbers, not 2", size.size());
  for (const int axis : {2, 3}) {
    const std::int64_t extent = x.shape[axis];
    const std::int64_t before = border[3 - axis];
    const std::int64_t other = size.empty() ? border[5 - axis] : size[axis - 2];
    if (before < 0 || other < 0 || before > extent || other > extent - before)
      fail("it crops more than the shape {} has", to_string(call.input(0).shape));
    x = slice(x, axis, before, size.empty() ? extent - before - other : other);
  }
  return x;
}

Value dynamic_slice(const Call& call) { return lower_as(call, "Slice"); }

template <Op op>
Value scaled_activation(const Call& call) {
  return map(op, call.input(0) * call.float32("beta", 1)) * call.float32("alpha", 1);
}

constexpr auto kRetiredOperators = std::to_array<Operator>({
    {"Affine", 1, 1, "alpha beta", affine},
    {"Crop", 1, 1, "border scale", crop},
    {"DynamicSlice", 1, 4, "", dynamic_slice},
    {"ImageScaler", 1, 1, "bias scale", image_scaler},
    {"ParametricSoftplus", 1, 1, "alpha beta", scaled_activation<Op::Softplus>},
    {"Scale", 1, 1, "scale", scale_input},
    {"ScaledTanh", 1, 1, "alpha beta", scaled_activation<Op::Tanh>},
});

}  // namespace

Operators retired_operators() { return kRetiredOperators; }

}  // namespace impasto::lowering
