// Quantised operators are computed in floating point, and their results are rounded to the integer types that
// the file states.
//
// Convolutions and GEMMs accumulate the integers themselves, which float32 does exactly, and scale the
// accumulators afterwards. A result that was rounded the other way would change the rounding of all later
// layers.
#pragma once

#include <optional>

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// Quantises floats that are already divided by their scale: rounds them, adds the zero point, and saturates
/// to `type`.
Value quantize_scaled(const Value& scaled, const Value& zero_point, DataType type);

/// The indices of a quantised tensor and its parameters among a node's inputs.
struct QuantizedInput {
  int integers = 0;
  int scale = integers + 1;
  int zero_point = integers + 2;  ///< The node may omit the zero point.
};

/// Returns the input minus its zero point, as float32. Per-channel parameters run along `axis`, which may be
/// negative. The result is cached across plans if the input and its parameters are constants.
Value centered_input(const Call& call, const QuantizedInput& input, int axis = 0);
/// Returns `centered_input` times the scale.
Value dequantized_input(const Call& call, const QuantizedInput& input, int axis = 0);

/// Quantises a result by the scale in the input `scale` and the zero point after it. If the node omits the
/// zero point, the result has the type `fallback`.
Value quantized_result(const Call& call, const Value& x, int scale, DataType fallback);

/// A tensor quantised to uint8, with a scale and a zero point whose range covers its values and zero.
struct DynamicQuantization {
  Value integers;
  Value scale;
  Value zero_point;
};

DynamicQuantization quantize_dynamically(const Value& x);

/// Returns the integer-valued matrix product of two centred inputs.
Value integer_matmul(const Value& left, const Value& right);
/// Requantises integer-valued accumulators whose scale is `unit`, with the output parameters that
/// `quantized_result` takes.
Value requantize(const Call& call, const Value& accumulators, const Value& unit, int scale);

/// Returns the result of a QLinearConv node for the centred input `x`. Both are [batch, channel, ...].
Value quantized_convolution(const Call& call, const Value& x);

}  // namespace impasto::lowering
