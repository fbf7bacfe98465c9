// The accumulators of a workgroup's kM x kN tile. With MATRICES, a unit is a subgroup, and a fragment is a
// cooperative matrix. Otherwise a unit is an invocation, and a fragment is one float32.

/// The units form a grid that is `kUnitsN` wide, and each has `kFragmentsM` x `kFragmentsN` fragments.
CONSTANT(24, kUnitsN);
CONSTANT(25, kFragmentsM);
CONSTANT(26, kFragmentsN);
/// The number of fragments in a row of a convolution's tile, if a subgroup takes a column of them.
CONSTANT(28, kFragmentsAcross);

#ifdef MATRICES
MatrixC sums[kFragmentsM][kFragmentsN];

int fragment_m(int i) {
  const int unit = udiv(int(gl_SubgroupID), kUnitsN);
  return ((udiv(unit, kFragmentsAcross) * kFragmentsM + i) * kFragmentsAcross +
          umod(unit, kFragmentsAcross)) *
         kMatrixM;
}
int fragment_n(int j) { return (umod(int(gl_SubgroupID), kUnitsN) * kFragmentsN + j) * kMatrixN; }

void clear_sums() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
      sums[i][j] = MatrixC(0);
  }
}

/// Stores `count` rows of the sums, from `first` on, as the float32 rows of `tile`. `count` is a power of
/// two, and divides `first`.
void spill_sums(int first, int count, int pitch) {
  const int start = umod(fragment_m(0), count) * pitch + udiv(fragment_n(0), 4);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    const int row = i * kFragmentsAcross * kMatrixM;
    if (count < kM && (fragment_m(0) & -count) + (row & -count) != first) continue;
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
      coopMatStore(sums[i][j], tile, start + (umod(row, count) * pitch + j * kMatrixN / 4), pitch, kRowMajor);
  }
}

void finish_sums() {}
#else
const int kQuadsN = kFragmentsN / 4;

vec4 sums[kFragmentsM][kQuadsN];

// Neighbouring invocations take neighbouring rows, and neighbouring quads of columns.
int fragment_m(int i) { return i * (kThreads / kUnitsN) + udiv(THREAD, kUnitsN); }
int quad_n(int j) { return j * kUnitsN + umod(THREAD, kUnitsN); }

void clear_sums() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kQuadsN; ++j)
      sums[i][j] = vec4(0);
  }
}

void spill_sums(int first, int count, int pitch) {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    const int row = fragment_m(i) - first;
    if (row < 0 || row >= count) continue;
    [[unroll]] for (int j = 0; j < kQuadsN; ++j)
      tile[row * pitch + quad_n(j)] = floatBitsToUint(sums[i][j]);
  }
}

void watch_total(vec4 total) {
  if (!all(lessThan(abs(total), vec4(INFINITY)))) nearest_overflow = 0;
}

/// A partial sum in fp16 that has overflowed leaves infinity or NaN, which an activation could hide.
void finish_sums() {
#ifdef FLOAT16
  vec4 total = vec4(0);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kQuadsN; ++j)
      total += sums[i][j];
  }
  watch_total(total);
#endif
}
#endif
