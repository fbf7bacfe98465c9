// A matrix of B in fragment order has the 8 elements that a subgroup's first invocation holds, then those of
// its second, and so on. An invocation loads its fragment as one vector, whereas `coopMatLoad` gathers it
// from global memory word by word. Only the driver knows which elements an invocation holds, so the device
// puts weights in this order as they are uploaded.

const int kMatrixBytes = 2 * kMatrixN * kMatrixK;

Address own_fragment(Address matrix) { return matrix + 16 * gl_SubgroupInvocationID; }

MatrixB matrix_of(uvec4 fragment) {
  MatrixB b;
  [[unroll]] for (int i = 0; i < 8; ++i)
    b[i] = unpackFloat2x16(fragment[i / 2])[i % 2];
  return b;
}

uvec4 fragment_of(MatrixB b) {
  uvec4 fragment;
  [[unroll]] for (int i = 0; i < 4; ++i)
    fragment[i] = packFloat2x16(f16vec2(b[2 * i], b[2 * i + 1]));
  return fragment;
}
