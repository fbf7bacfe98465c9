// The quantised layers that ONNX Runtime's quantiser and optimiser save. Like ONNX's own, they are computed
// in floating point.
#include "passes/lowering/operators/quantized.h"

#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"
#include "passes/lowering/operators/microsoft/common.h"

namespace impasto::lowering {
namespace {

/// Dequantises the input, applies the ONNX operator `op`, and quantises the result.
Value requantized_unary(const Call& call, std::string_view op) {
  Value x = dequantized_input(call, {0});
  if (!call.flag("channels_last")) {
    x = lower_as(call, op, {x}, call.attributes());
  } else {
    x = channels_last(lower_as(call, op, {channels_first(x)}, call.attributes()));
  }
  return quantized_result(call, x, 3, call.input(0).type);
}

Value qlinear_average_pool(const Call& call) { return requantized_unary(call, "AveragePool"); }
Value qlinear_global_average_pool(const Call& call) { return requantized_unary(call, "GlobalAveragePool"); }
Value qlinear_leaky_relu(const Call& call) { return requantized_unary(call, "LeakyRelu"); }
Value qlinear_reduce_mean(const Call& call) { return requantized_unary(call, "ReduceMean"); }
Value qlinear_sigmoid(const Call& call) { return requantized_unary(call, "Sigmoid"); }

/// Lowers QLinearSoftmax. The attribute `opset` is that of the original Softmax, whose meaning changed in 13.
Value qlinear_softmax(const Call& call) {
  const Value result = lower_as(call, "Softmax", {dequantized_input(call, {0})},
                                {{"axis", call.integer("axis", -1)}}, call.integer("opset") < 13 ? 11 : 13);
  return quantized_result(call, result, 3, call.input(0).type);
}

template <Op op>
Value qlinear_binary(const Call& call) {
  return quantized_result(call, map(op, dequantized_input(call, {0}), dequantized_input(call, {3})), 6,
                          call.input(0).type);
}

Value qlinear_where(const Call& call) {
  const Value chosen = select(call.input(0), dequantized_input(call, {1}), dequantized_input(call, {4}));
  return quantized_result(call, chosen, 7, call.input(1).type);
}

/// Lowers QLinearConcat. The result's scale and zero point come first, and then each part with its own.
Value qlinear_concat(const Call& call) {
  const int axis = call.axis(call.input(2).rank());
  std::vector<Value> parts;
  for (int index = 2; index < call.input_count(); index += 3)
    parts.push_back(quantized_result(call, dequantized_input(call, {index}), 0, call.input(2).type));
  return concat(std::move(parts), axis);
}

Value contrib_qlinear_conv(const Call& call) {
  const bool is_channels_last = call.flag("channels_last");
  const Value x = channels_first(centered_input(call, {0}), is_channels_last);
  return channels_last(quantized_convolution(call, x), is_channels_last);
}

/// Lowers QGemm. The bias is int32, at the scale of the accumulators. Without an output scale, the result is
/// float.
Value qgemm(const Call& call) {
  const auto factor = [&](int index, bool is_transposed) {
    const Value x = centered_input(call, {index}, is_transposed ? 0 : 1);
    if (x.rank() != 2) fail("it takes matrices, not the shape {}", to_string(x.shape));
    return is_transposed ? transpose(x, {1, 0}) : x;
  };
  Value accumulators = integer_matmul(factor(0, call.flag("transA")), factor(3, call.flag("transB")));
  if (call.has_input(6))
    accumulators = accumulators + expand(cast(call.input(6), DataType::Float32), accumulators.shape);
  const Value unit = to_float32(call.input(1)) * call.float32("alpha", 1) * to_float32(call.input(4));
  return call.has_input(7) ? requantize(call, accumulators, unit, 7) : accumulators * unit;
}

Value with_bias(const Call& call, const Value& product, int index) {
  return call.has_input(index) ? product + to_float32(call.input(index)) : product;
}

Value dynamic_quantize_matmul(const Call& call) {
  const auto [integers, scale, zero_point] = quantize_dynamically(call.input(0));
  const Value left = compute(Op::Sub, {integers, zero_point}, DataType::Float32, DataType::Float32);
  const Value accumulators = integer_matmul(left, centered_input(call, {1}, -1));
  return with_bias(call, accumulators * (scale * to_float32(call.input(2))), 4);
}

Value matmul_integer_to_float(const Call& call) {
  const Value accumulators =
      integer_matmul(centered_input(call, {0, 2, 4}, -2), centered_input(call, {1, 3, 5}, -1));
  return with_bias(call, accumulators * (to_float32(call.input(2)) * to_float32(call.input(3))), 6);
}

/// Unpacks the first `count` fields of `bits` bits in each row of a uint8 matrix, lowest bits first, to
/// float32.
Value unpacked_fields(const Value& bytes, std::int64_t bits, std::int64_t count) {
  if (bytes.type != DataType::UInt8) fail("its packed numbers are {}, not uint8", name_of(bytes.type));
  std::vector<float> weights;
  for (std::int64_t shift = 0; shift < 8; shift += bits)
    weights.push_back(1.0F / static_cast<float>(1 << shift));
  const Value shifts = bytes.builder->constant(Tensor::floats({std::ssize(weights)}, weights));
  const Value shifted =
      compute(Op::Mul, {insert_axis(bytes, 2), shifts}, DataType::Float32, DataType::Float32);
  const Value fields = merge_with_next(map(Op::Remainder, map(Op::Floor, shifted), 1 << bits), 1);
  if (fields.shape[1] < count)
    fail("it has {} packed numbers for each output, not {}", fields.shape[1], count);
  return slice(fields, 1, 0, count);
}

/// Dequantises blockwise weights, with a scale and a zero point for each block of inputs, to float32 [output,
/// input].
Value blockwise_weights(const Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  const std::int64_t block = call.integer("block_size");
  const std::int64_t outputs = call.integer("N");
  const std::int64_t inputs = call.integer("K");
  if (bits != 2 && bits != 4 && bits != 8) fail("its weights have {} bits, not 2, 4 or 8", bits);
  if (element_count({outputs, inputs}) == 0 || element_count({block}) == 0)
    fail("its N, K or block_size is 0");
  if (call.has_input(4) || call.flag("weight_prepacked")) fail("its weights are reordered for one device");

  const std::int64_t blocks = divide_up(inputs, block);
  const auto rows_of = [&](int index) {
    return reshape(call.input(index), {outputs, call.input(index).count() / outputs});
  };
  Value zero_points = filled(call.builder(), DataType::Float32, {outputs, blocks}, 1 << (bits - 1));
  if (call.has_input(3))
    zero_points = is_float(call.input(3).type) ? rows_of(3) : unpacked_fields(rows_of(3), bits, blocks);
  const auto per_block = [&](const Value& x) { return reshape(to_float32(x), {outputs, blocks, 1}); };
  const Value steps = split_axis(unpacked_fields(rows_of(1), bits, blocks * block), 1, blocks, block);
  return slice(merge_with_next((steps - per_block(zero_points)) * per_block(call.input(2)), 1), 1, 0, inputs);
}

/// Lowers MatMulNBits. `accuracy_level` only permits an engine to round the input, so it is ignored.
Value matmul_nbits(const Call& call) {
  const Value weights = call.from_inputs("weights", {1, 2, 3}, [&] { return blockwise_weights(call); });
  return with_bias(call, matmul(to_float32(call.input(0)), transpose(weights, {1, 0})), 5);
}

Value contrib_quantize(const Call& call) { return lower_as(call, "QuantizeLinear"); }
Value contrib_dequantize(const Call& call) { return lower_as(call, "DequantizeLinear"); }

constexpr auto kMicrosoftQuantizedOperators = std::to_array<Operator>({
    {"com.microsoft.DequantizeLinear", 1, 3, "axis", contrib_dequantize},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 5, "", dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, 7, "", matmul_integer_to_float},
    {"com.microsoft.MatMulNBits", 1, 6, "K N accuracy_level bits block_size weight_prepacked", matmul_nbits},
    {"com.microsoft.QGemm", 1, 9, "alpha transA transB", qgemm},
    {"com.microsoft.QLinearAdd", 1, 8, "", qlinear_binary<Op::Add>},
    {"com.microsoft.QLinearAveragePool", 1, 5,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode channels_last count_include_pad kernel_shape "
     "pads strides",
     qlinear_average_pool},
    {"com.microsoft.QLinearConcat", 1, Operator::kMany, "axis", qlinear_concat},
    {"com.microsoft.QLinearConv", 1, 9,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID channels_last dilations group kernel_shape pads strides",
     contrib_qlinear_conv},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 5, "channels_last", qlinear_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", 1, 5, "alpha", qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", 1, 8, "", qlinear_binary<Op::Mul>},
    {"com.microsoft.QLinearReduceMean", 1, 5, "axes keepdims", qlinear_reduce_mean},
    {"com.microsoft.QLinearSigmoid", 1, 5, "", qlinear_sigmoid},
    {"com.microsoft.QLinearSoftmax", 1, 5, "axis opset", qlinear_softmax},
    {"com.microsoft.QLinearWhere", 1, 9, "", qlinear_where},
    {"com.microsoft.QuantizeLinear", 1, 3, "axis", contrib_quantize},
});

}  // namespace

Operators microsoft_quantized_operators() { return kMicrosoftQuantizedOperators; }

}  // namespace impasto::lowering
