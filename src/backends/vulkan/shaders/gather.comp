#version 460
// `Gather`, and `OneHot`, which gathers from a table of two values.
#include "common.glsl"

PARAMETERS(Indexing);
CONSTANT(10, kResultType);
CONSTANT(11, kSourceType);
CONSTANT(12, kIndexType);
FLAG(13, kIsOneHot);

void main() {
  if (ITEM >= p.items) return;
  const Position position = position_of(ITEM, p.space);
  int64_t index = load_index(p.indices.data, offset_of(position, p.indices), kIndexType);
  if (index < 0) index += p.axis_extent;
  index = kIsOneHot ? int64_t(index == position.at[1]) : clamp(index, 0l, int64_t(p.axis_extent - 1));
  move_element(p.result.data, offset_of(position, p.result), kResultType, p.source.data,
               offset_of(position, p.source) + int(index) * p.axis_stride, kSourceType);
  report_overflow();
}
