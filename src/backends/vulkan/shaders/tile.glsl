// A workgroup's shared memory, as vectors of 16 bytes. It holds a GEMM's operands, and later its float32
// results. Rows have an odd pitch, which spreads a column over the banks.

CONSTANT(20, kTileVectors);
shared uvec4 tile[kTileVectors];

#ifdef FLOAT16
/// The number of a GEMM's operands in a vector.
const int kVectorElements = 8;
const int kOperandType = kFloat16;
#else
const int kVectorElements = 4;
const int kOperandType = kFloat32;
#endif

vec4 floats_at(int index) { return uintBitsToFloat(tile[index]); }

/// The operands of one vector as float32, in one or two quads.
struct Operands {
  vec4 quads[kVectorElements / 4];
};

uvec4 pack_operands(Operands operands) {
#ifdef FLOAT16
  watch_overflow(operands.quads[0]);
  watch_overflow(operands.quads[1]);
  return uvec4(pack_halves(operands.quads[0]), pack_halves(operands.quads[1]));
#else
  return floatBitsToUint(operands.quads[0]);
#endif
}

Operands unpack_operands(uvec4 vector) {
#ifdef FLOAT16
  return Operands(vec4[](unpack_halves(vector.xy), unpack_halves(vector.zw)));
#else
  return Operands(vec4[](uintBitsToFloat(vector)));
#endif
}

/// Loads `count` operands of any pixel type. The others are zeros, and all are if `count` is not positive.
Operands load_operands(Address data, int offset, int stride, int count, int access) {
  Operands operands;
  [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i) {
    const int left = count - 4 * i;
    operands.quads[i] = left > 0 ? mix(vec4(0), load4(data, offset + 4 * i * stride, stride, left, access),
                                       first_of_four(left))
                                 : vec4(0);
  }
  return operands;
}

#ifdef MATRICES
CONSTANT(21, kMatrixM);
CONSTANT(22, kMatrixN);
CONSTANT(23, kMatrixK);
#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, kMatrixM, kMatrixK, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, kMatrixK, kMatrixN, gl_MatrixUseB>
#define MatrixC coopmat<float, gl_ScopeSubgroup, kMatrixM, kMatrixN, gl_MatrixUseAccumulator>
const int kRowMajor = gl_CooperativeMatrixLayoutRowMajor;
const int kColumnMajor = gl_CooperativeMatrixLayoutColumnMajor;
#endif
