#version 460
// Evaluates an expression on four elements of a row in each invocation.
#include "common.glsl"
#include "expression.glsl"

PARAMETERS(Elementwise);
CONSTANT(10, kResultAccess);
/// The type in which `p.numbers` are stored.
CONSTANT(11, kNumberType);

void main() {
  if (ITEM >= p.items) return;
  Position position = position_of(ITEM, p.space);
  position.at[0] *= 4;
  const int count = p.row_length - position.at[0];
  [[unroll]] for (int i = 0; i < kInputCount; ++i)
    slots[i] = load_value(p.inputs[i].data, offset_of(position, p.inputs[i]), p.inputs[i].strides[0], count,
                          input_access[i]);
  [[unroll]] for (int i = 0; i < kNumberCount; ++i)
    slots[kInputCount + i] = Value(from_bits(p.numbers[i], kNumberType));
  store_value(p.result.data, offset_of(position, p.result), p.result.strides[0], count, kResultAccess,
              evaluate());
  report_overflow();
}
