// Type conversions: casts, and the quantisation of QDQ files, which is computed in float32.
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/quantized.h"

namespace impasto::lowering {
namespace {

constexpr DataType kComputeType = DataType::Float32;

/// Casts the first input. float16 weights that are cast for use stay float16, so that `ConvWeights` reads
/// them in place.
Value cast_input(const Call& call, DataType type) {
  const Value& x = call.weights(0);
  return working_type(x.type) == working_type(type) ? x : cast(call.input(0), type);
}

Value cast_to(const Call& call) { return cast_input(call, call.type("to")); }

Value cast_like(const Call& call) { return cast_input(call, call.weights(1).type); }

/// Broadcasts a per-tensor, per-axis or blockwise scale or zero point to the input.
Value broadcast_to_input(const Call& call, const Value& parameter) {
  const Value& x = call.input(0);
  const std::int64_t block = call.integer("block_size", 0);
  if (parameter.count() == 1) return reshape(parameter, {});
  const int axis = call.axis(x.rank(), 1);
  if (block <= 0) return expand(along_axis(parameter, axis, x.rank()), x.shape);

  Shape blocks = x.shape;
  blocks[axis] = divide_up(x.shape[axis], std::min(block, kMaxElements));
  if (parameter.shape != blocks) {
    fail("its scales have the shape {}, not {}", to_string(parameter.shape), to_string(blocks));
  }
  return gather(parameter, iota(call.builder(), x.shape[axis]) / static_cast<double>(block), axis);
}

Value zero_point(const Call& call) {
  return call.has_input(2) ? broadcast_to_input(call, call.input(2))
                           : filled(call.builder(), kComputeType, {}, 0);
}

Value quantize(const Call& call) {
  const DataType type = call.type("output_dtype", call.has_input(2) ? call.input(2).type : DataType::UInt8);
  const DataType precision = call.type("precision", kComputeType);
  return quantize_scaled(
      cast(call.input(0), precision) / cast(broadcast_to_input(call, call.input(1)), precision),
      zero_point(call), type);
}

Value dequantize(const Call& call) {
  const Value steps = compute(Op::Sub, {call.input(0), zero_point(call)}, kComputeType, kComputeType);
  return cast(steps * cast(broadcast_to_input(call, call.input(1)), kComputeType),
              call.type("output_dtype", kComputeType));
}

// `saturate` and `round_mode` affect only the 8-bit floats, which are rejected as types.
constexpr auto kTypeOperators = std::to_array<Operator>({
    {"Cast", 6, 1, "to=<type> saturate round_mode=up|down|nearest", cast_to},
    {"CastLike", 15, 2, "saturate round_mode=up|down|nearest", cast_like},
    {"DequantizeLinear", 10, 3, "axis block_size output_dtype=<type>", dequantize},
    {"QuantizeLinear", 10, 3, "axis block_size output_dtype=<type> precision=<type> saturate", quantize},
});

}  // namespace

Operators type_operators() { return kTypeOperators; }

}  // namespace impasto::lowering
