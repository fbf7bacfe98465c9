#version 460
// Packs weights that the network computes, through a table of marks: see backends/gpu/weight_marks.h.
#include "common.glsl"

PARAMETERS(PackWeights);
CONSTANT(10, kResultType);

void main() {
  if (4 * ITEM >= p.count) return;
  const uvec4 marks = InWord4(element(p.marks, ITEM, 16)).v;
  vec4 weights;
  [[unroll]] for (int i = 0; i < 4; ++i)
    weights[i] = marks[i] != 0 ? load_float(p.source, int(marks[i] - p.first_mark), kFloat32) : 0;
  store4(p.result, 4 * ITEM, 1, 4, kQuads + kResultType, weights);
  report_overflow();
}
