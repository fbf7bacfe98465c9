// Activation functions.
#include <array>
#include <numbers>

#include "graph/operations/arithmetic.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

Value relu(const Call& call) { return map(Op::Max, call.input(0), 0); }

Value leaky_relu(const Call& call) { return map(Op::PRelu, call.input(0), call.float32("alpha", 0.01F)); }

Value prelu(const Call& call) {
  const Value& x = call.input(0);
  return map(Op::PRelu, x, expand(call.input(1), x.shape));
}

Value clip(const Call& call) {
  Value x = call.input(0);
  const auto limit = [&](Op op, std::string_view attribute, int index) {
    if (call.has(attribute)) x = map(op, x, call.float32(attribute, 0));
    if (call.has_input(index)) x = map(op, x, reshape(call.input(index), {}));
  };
  limit(Op::Max, "min", 1);
  limit(Op::Min, "max", 2);
  return x;
}

Value hard_sigmoid(const Call& call) {
  return clamp(call.input(0) * call.float32("alpha", 0.2F) + call.float32("beta", 0.5F), 0, 1);
}

Value hard_swish(const Call& call) {
  const Value& x = call.input(0);
  return x * clamp(x * (1.0 / 6) + 0.5, 0, 1);
}

Value swish(const Call& call) {
  const Value& x = call.input(0);
  return x * map(Op::Sigmoid, x * call.float32("alpha", 1));
}

Value mish(const Call& call) { return call.input(0) * map(Op::Tanh, map(Op::Softplus, call.input(0))); }

Value gelu(const Call& call) {
  const Value& x = call.input(0);
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value gate = call.text("approximate", "none") == "tanh"
                         ? map(Op::Tanh, x * (x * x * (0.044715 * kRootOfTwoOverPi) + kRootOfTwoOverPi))
                         : map(Op::Erf, x * (1 / std::numbers::sqrt2));
  return x * (gate * 0.5 + 0.5);
}

template <Value (*activation)(const Call&)>
Value gated_unit(const Call& call) {
  const Shape& gate = call.input(0).shape;
  if (gate != call.input(1).shape)
    fail("its inputs have the different shapes {} and {}", to_string(gate), to_string(call.input(1).shape));
  return activation(call) * call.input(1);
}

/// Returns `x` where it is positive, and else `height * (exp(x * rate) - 1)`. It is written as a sum, which
/// fits a convolution's epilogue.
Value exponential_unit(const Value& x, double height, double rate = 1) {
  const Value below = (map(Op::Exp, map(Op::Min, x, 0) * rate) - 1) * height;
  return map(Op::Max, x, 0) + below;
}

Value elu(const Call& call) { return exponential_unit(call.input(0), call.float32("alpha", 1)); }

Value celu(const Call& call) {
  const double alpha = call.float32("alpha", 1);
  return exponential_unit(call.input(0), alpha, 1 / alpha);
}

Value selu(const Call& call) {
  return exponential_unit(call.input(0), call.float32("alpha", 1.67326319F)) *
         call.float32("gamma", 1.05070102F);
}

Value softsign(const Call& call) { return call.input(0) / (map(Op::Abs, call.input(0)) + 1); }

Value thresholded_relu(const Call& call) {
  const Value& x = call.input(0);
  return select(map(Op::Less, call.float32("alpha", 1), x), x, 0);
}

Value shrink(const Call& call) {
  const DataType type = call.input(0).type;
  const Value x = type == DataType::Float32 ? call.input(0) : cast(call.input(0), DataType::Float64);
  const double threshold = call.float32("lambd", 0.5F);
  const double bias = call.float32("bias", 0);
  const Value above = select(map(Op::Less, threshold, x), x - bias, 0);
  return cast(select(map(Op::Less, x, -threshold), x + bias, above), type);
}

constexpr auto kActivationOperators = std::to_array<Operator>({
    {"Celu", 12, 1, "alpha", celu},
    {"Clip", 6, 1, "min max", clip},
    {"Clip", 11, 3, "", clip},
    {"Elu", 1, 1, "alpha", elu},
    {"GeGLU", 29, 2, "approximate=none|tanh", gated_unit<gelu>},
    {"Gelu", 20, 1, "approximate=none|tanh", gelu},
    {"HardSigmoid", 1, 1, "alpha beta", hard_sigmoid},
    {"HardSwish", 14, 1, "", hard_swish},
    {"LeakyRelu", 1, 1, "alpha", leaky_relu},
    {"Mish", 18, 1, "", mish},
    {"PRelu", 7, 2, "", prelu},
    {"Relu", 1, 1, "", relu},
    {"Selu", 6, 1, "alpha gamma", selu},
    {"Shrink", 9, 1, "bias lambd", shrink},
    {"Sigmoid", 1, 1, "", unary<Op::Sigmoid>},
    {"Softplus", 1, 1, "", unary<Op::Softplus>},
    {"Softsign", 1, 1, "", softsign},
    {"SwiGLU", 28, 2, "alpha", gated_unit<swish>},
    {"Swish", 24, 1, "alpha", swish},
    {"Tanh", 1, 1, "", unary<Op::Tanh>},
    {"ThresholdedRelu", 1, 1, "alpha", thresholded_relu},
});

}  // namespace

Operators activation_operators() { return kActivationOperators; }

}  // namespace impasto::lowering
