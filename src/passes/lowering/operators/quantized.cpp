// ONNX's QLinear and integer operators, and dynamic quantisation.
#include "passes/lowering/operators/quantized.h"

#include <array>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

constexpr DataType kFloat32 = DataType::Float32;

/// Broadcasts a scale or a zero point to the tensor `x` that it belongs to.
Value broadcast_parameter(const Value& parameter, const Value& x, int axis) {
  if (parameter.count() == 1) return reshape(parameter, {});
  return expand(
      parameter.rank() == 1 ? along_axis(parameter, resolve_axis(axis, x.rank()), x.rank()) : parameter,
      x.shape);
}

Value minus_zero_point(const Call& call, const QuantizedInput& input, int axis) {
  const Value& x = call.input(input.integers);
  if (is_float(x.type) || x.type == DataType::Bool)
    fail("its input {} is {}, not quantised", input.integers + 1, name_of(x.type));
  if (!call.has_input(input.zero_point)) return cast(x, kFloat32);
  return compute(Op::Sub, {x, broadcast_parameter(call.input(input.zero_point), x, axis)}, kFloat32,
                 kFloat32);
}

/// Finishes a quantisation. `scaled` is in units of the node's output scale, which is the input `scale`.
Value with_output_zero_point(const Call& call, const Value& scaled, int scale, DataType fallback) {
  const Value zero_point =
      call.has_input(scale + 1) ? call.input(scale + 1) : filled(call.builder(), fallback, {}, 0);
  return quantize_scaled(scaled, broadcast_parameter(zero_point, scaled, -2), zero_point.type);
}

/// Convolves integers. The accumulators are rounded because Winograd convolution is inexact even for
/// integers. The rounding also keeps fusion from folding their scale into the weights.
Value integer_convolution(const Call& call, const Value& x, const Value& weights,
                          const std::optional<Value>& bias) {
  return map(Op::Round, lower_as(call, "Conv", {x, weights, bias}, call.attributes()));
}

// The integer operators have no scales.
constexpr QuantizedInput kLeftIntegers{.integers = 0, .zero_point = 2};
constexpr QuantizedInput kRightIntegers{.integers = 1, .zero_point = 3};

Value conv_integer(const Call& call) {
  return cast(integer_convolution(call, centered_input(call, kLeftIntegers, 1),
                                  centered_input(call, kRightIntegers), {}),
              DataType::Int32);
}

Value matmul_integer(const Call& call) {
  return cast(
      integer_matmul(centered_input(call, kLeftIntegers, -2), centered_input(call, kRightIntegers, -1)),
      DataType::Int32);
}

Value qlinear_conv(const Call& call) { return quantized_convolution(call, centered_input(call, {0}, 1)); }

Value qlinear_matmul(const Call& call) {
  const Value accumulators = integer_matmul(centered_input(call, {0}, -2), centered_input(call, {3}, -1));
  const Value& rows = call.input(1);
  const Value row_scales = rows.rank() == 1 && rows.count() > 1 ? insert_axis(rows, 1) : rows;
  return requantize(call, accumulators, to_float32(row_scales) * to_float32(call.input(4)), 6);
}

Value dynamic_quantize_linear(const Call& call) {
  const auto [integers, scale, zero_point] = quantize_dynamically(call.input(0));
  call.set_output(1, scale);
  call.set_output(2, zero_point);
  return integers;
}

constexpr std::string_view kQuantizedConvAttributes =
    "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape pads strides";

constexpr auto kQuantizedOperators = std::to_array<Operator>({
    {"ConvInteger", 10, 4, kQuantizedConvAttributes, conv_integer},
    {"DynamicQuantizeLinear", 11, 1, "", dynamic_quantize_linear, 3},
    {"MatMulInteger", 10, 4, "", matmul_integer},
    {"QLinearConv", 10, 9, kQuantizedConvAttributes, qlinear_conv},
    {"QLinearMatMul", 10, 8, "", qlinear_matmul},
});

}  // namespace

Value quantize_scaled(const Value& scaled, const Value& zero_point, DataType type) {
  if (is_float(type) || type == DataType::Bool || size_of(type) > 2) fail("it cannot give {}", name_of(type));
  const double levels = 1 << (8 * size_of(type));
  const double lowest = is_unsigned(type) ? 0 : -levels / 2;
  const Value shifted = compute(Op::Add, {map(Op::Round, scaled), zero_point}, kFloat32, kFloat32);
  return compute(Op::Min, {map(Op::Max, shifted, lowest), lowest + levels - 1}, kFloat32, type);
}

Value centered_input(const Call& call, const QuantizedInput& input, int axis) {
  return call.from_inputs(fmt::format("centred input {}", input.integers), {input.integers, input.zero_point},
                          [&] { return minus_zero_point(call, input, axis); });
}

Value dequantized_input(const Call& call, const QuantizedInput& input, int axis) {
  const auto dequantize = [&] {
    const Value scaled = minus_zero_point(call, input, axis);
    return scaled * broadcast_parameter(to_float32(call.input(input.scale)), scaled, axis);
  };
  return call.from_inputs(fmt::format("dequantised input {}", input.integers),
                          {input.integers, input.scale, input.zero_point}, dequantize);
}

Value quantized_result(const Call& call, const Value& x, int scale, DataType fallback) {
  return with_output_zero_point(call, x / broadcast_parameter(to_float32(call.input(scale)), x, -2), scale,
                                fallback);
}

DynamicQuantization quantize_dynamically(const Value& x) {
  constexpr double kSteps = 255;
  const Value floats = to_float32(x);
  const auto extreme = [&](Reduce::Kind kind) {
    return reshape(reduce(kind, floats, axis_range(0, x.rank())), {});
  };
  const Value lowest = map(Op::Min, extreme(Reduce::Kind::Min), 0);
  const Value range = map(Op::Max, extreme(Reduce::Kind::Max), 0) - lowest;
  const Value scale = select(map(Op::Equal, range, 0), 1, range / kSteps);
  const Value zero_point =
      quantize_scaled(map(Op::Neg, lowest) / scale, filled(*x.builder, kFloat32, {}, 0), DataType::UInt8);
  return {quantize_scaled(floats / scale, zero_point, DataType::UInt8), scale, zero_point};
}

Value integer_matmul(const Value& left, const Value& right) {
  if (right.builder->is_constant(right) && right.rank() <= 2) return map(Op::Round, matmul(left, right));
  // Any other GEMM has no epilogue, and may be stored as fp16. Scaling by powers of two keeps it in range.
  constexpr double kLevels = 256;
  return matmul(left / kLevels, right / kLevels) * (kLevels * kLevels);
}

Value requantize(const Call& call, const Value& accumulators, const Value& unit, int scale) {
  const Value factor = broadcast_parameter(unit, accumulators, -1) /
                       broadcast_parameter(to_float32(call.input(scale)), accumulators, -2);
  return with_output_zero_point(call, accumulators * factor, scale, call.input(0).type);
}

Value quantized_convolution(const Call& call, const Value& x) {
  const std::optional<Value> bias =
      call.has_input(8) ? std::optional(cast(call.input(8), kFloat32)) : std::nullopt;
  const Value accumulators = integer_convolution(call, x, centered_input(call, {3}), bias);
  const Value unit = to_float32(call.input(1)) * to_float32(call.input(4));
  return requantize(call, accumulators, along_axis(unit, 1, accumulators.rank()), 6);
}

Operators quantized_operators() { return kQuantizedOperators; }

}  // namespace impasto::lowering
