#version 460
// A strided copy, with or without padding. Each invocation writes one element.
#include "common.glsl"

PARAMETERS(Pad);
CONSTANT(10, kResultType);
CONSTANT(11, kSourceType);
FLAG(12, kPads);

void main() {
  if (ITEM >= p.items) return;
  Position position = position_of(ITEM, p.space);
  const int offset = offset_of(position, p.result);
  bool is_outside = false;
  [[unroll]] for (int axis = 0; axis < (kPads ? kRank : 0); ++axis) {
    position.at[axis] = resolve_border(position.at[axis] - p.before[axis], p.source_extents[axis], p.border);
    is_outside = is_outside || position.at[axis] < 0;
  }
  if (is_outside) {
    store_bits(element(p.result.data, offset, size_of(kResultType)), size_of(kResultType), p.constant);
  } else {
    move_element(p.result.data, offset, kResultType, p.source.data, offset_of(position, p.source),
                 kSourceType);
  }
  report_overflow();
}
