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

/// Packs operands without watching them for overflow.
uvec4 pack_small_operands(Operands operands) {
#ifdef FLOAT16
  return uvec4(pack_halves(operands.quads[0]), pack_halves(operands.quads[1]));
#else
  return floatBitsToUint(operands.quads[0]);
#endif
}

uvec4 pack_operands(Operands operands) {
#ifdef FLOAT16
  watch_overflow(operands.quads[0]);
  watch_overflow(operands.quads[1]);
#endif
  return pack_small_operands(operands);
}

/// Watches packed operands for any that is not finite.
void watch_operands(uvec4 vector) {
#ifdef FLOAT16
  watch_halves(vector.xy, true);
  watch_halves(vector.zw, true);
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

/// Returns the bits of a vector's first `count` elements.
uvec4 channel_mask(int count) {
  const ivec4 bits =
      clamp(min(count, kVectorElements) * (128 / kVectorElements) - ivec4(0, 32, 64, 96), 0, 32);
  return mix((uvec4(1) << uvec4(bits & 31)) - 1, uvec4(~0u), equal(bits, ivec4(32)));
}

/// Loads `count` operands as a vector, and zeros after them. The offset must be that of an element even if
/// `count` is not positive, so that no branch keeps loads apart.
uvec4 load_vector(Address data, int offset, int stride, int count, int access) {
  const int last = max(count, 1) - 1;
#ifdef FLOAT16
  if (access == kQuads + kFloat16) {
    return channel_mask(count) & uvec4(InWord2(element(data, offset, 2)).v,
                                       InWord2(element(data, offset + min(4, last & ~3), 2)).v);
  }
  if (access == kPairs + kFloat16) {
    uvec4 words;
    [[unroll]] for (int i = 0; i < 4; ++i)
      words[i] = InWord(element(data, offset + min(2 * i, last & ~1), 2)).v;
    return channel_mask(count) & words;
  }
#endif
  Operands operands;
  [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i) {
    const int first = min(4 * i, last & ~3);
    operands.quads[i] = mix(vec4(0), load4(data, offset + first * stride, stride, last + 1 - first, access),
                            first_of_four(count - 4 * i));
  }
  return pack_operands(operands);
}

#ifdef MATRICES
CONSTANT(21, kMatrixM);
CONSTANT(22, kMatrixN);
CONSTANT(23, kMatrixK);
#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, kMatrixM, kMatrixK, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, kMatrixK, kMatrixN, gl_MatrixUseB>
#define MatrixC coopmat<float, gl_ScopeSubgroup, kMatrixM, kMatrixN, gl_MatrixUseAccumulator>
#define MatrixH coopmat<float16_t, gl_ScopeSubgroup, kMatrixM, kMatrixN, gl_MatrixUseAccumulator>
const int kRowMajor = gl_CooperativeMatrixLayoutRowMajor;
const int kColumnMajor = gl_CooperativeMatrixLayoutColumnMajor;

layout(buffer_reference, scalar, buffer_reference_align = 16) restrict readonly buffer InVectors {
  uvec4 v[];
};
layout(buffer_reference, scalar, buffer_reference_align = 16) writeonly buffer OutVectors { uvec4 v[]; };

void synchronize_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}
#endif
