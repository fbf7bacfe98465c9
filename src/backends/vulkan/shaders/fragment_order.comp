#version 460
// Copies column-major matrices of B into fragment order. A subgroup takes one matrix.
#include "common.glsl"
#include "tile.glsl"
#include "fragment_order.glsl"

PARAMETERS(FragmentOrder);

void main() {
  const int matrix = GROUP * int(gl_NumSubgroups) + int(gl_SubgroupID);
  if (matrix >= p.count) return;
  MatrixB b;
  coopMatLoad(b, InVectors(element(p.from, matrix, kMatrixBytes)).v, 0, kMatrixK / 8, kColumnMajor);
  OutWord4(own_fragment(element(p.to, matrix, kMatrixBytes))).v = fragment_of(b);
}
