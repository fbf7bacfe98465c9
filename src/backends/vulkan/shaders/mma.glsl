// The multiply-accumulate of a workgroup's kM x kN tile, in three variants:
//
//   MATRICES  A unit is a subgroup, and a fragment is a cooperative matrix with float32 accumulators.
//   FLOAT16   A unit is an invocation, and a fragment is one accumulator. Pairs along K are multiplied in packed fp16.
//   neither   The same in float32.
//
// Both operands are in `tile`, with K along their rows. The includer defines `kM`, `kN` and `kBPitch` before this
// file, and `a_row` after it.

/// The units form a grid that is `kUnitsN` wide, and each has `kFragmentsM` x `kFragmentsN` fragments.
CONSTANT(24, kUnitsN);
CONSTANT(25, kFragmentsM);
CONSTANT(26, kFragmentsN);

/// Returns the offset of row `m` of A, in vectors. The rows of a matrix must be evenly spaced.
int a_row(int m);

#ifdef MATRICES
/// The number of vectors along K that one call of `multiply` covers.
const int kStepVectors = kMatrixK / 8;

MatrixC sums[kFragmentsM][kFragmentsN];

int fragment_m(int i) { return (int(gl_SubgroupID) / kUnitsN * kFragmentsM + i) * kMatrixM; }
int fragment_n(int j) { return (int(gl_SubgroupID) % kUnitsN * kFragmentsN + j) * kMatrixN; }
int b_row(int n) { return n * kBPitch; }

void clear_sums() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) sums[i][j] = MatrixC(0);
  }
}

void multiply(int a_start, int b_start) {
  MatrixB b[kFragmentsN];
  [[unroll]] for (int j = 0; j < kFragmentsN; ++j) coopMatLoad(b[j], tile, b_start + b_row(fragment_n(j)), kBPitch, kColumnMajor);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    MatrixA a;
    coopMatLoad(a, tile, a_start + a_row(fragment_m(i)), a_row(1) - a_row(0), kRowMajor);
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) sums[i][j] = coopMatMulAdd(a, b[j], sums[i][j]);
  }
}

void finish_sums() {}

/// Stores `count` rows of the sums, from `first` on, as the float32 rows of `tile`.
void spill_sums(int first, int count, int pitch) {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    const int row = fragment_m(i) - first;
    if (row < 0 || row >= count) continue;
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) coopMatStore(sums[i][j], tile, row * pitch + fragment_n(j) / 4, pitch, kRowMajor);
  }
}
#else
const int kStepVectors = 1;
const int kQuadsN = kFragmentsN / 4;

vec4 sums[kFragmentsM][kQuadsN];

// Neighbouring invocations take neighbouring rows, and neighbouring quads of columns.
int fragment_m(int i) { return i * (kThreads / kUnitsN) + THREAD / kUnitsN; }
int quad_n(int j) { return j * kUnitsN + THREAD % kUnitsN; }
/// B's rows are sorted by their place in a quad, so that neighbouring invocations read neighbouring rows.
int b_row(int n) { return (n % 4 * (kN / 4) + n / 4) * kBPitch; }

#ifdef FLOAT16
/// Two-stage accumulation: each half of a partial sum adds four products in a step, and moves to `sums` after this
/// many steps, before its rounding errors outgrow those of the operands.
const int kPartialSteps = 9;

f16vec2 partial_sums[kFragmentsM][kFragmentsN];
int partial_steps = 0;

void clear_partial_sums() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) partial_sums[i][j] = f16vec2(0);
  }
  partial_steps = 0;
}

void flush_partial_sums() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) sums[i][j / 4][j % 4] += float(partial_sums[i][j].x + partial_sums[i][j].y);
  }
  clear_partial_sums();
}

/// A partial sum that has overflowed leaves infinity or NaN, which an activation could hide.
void finish_sums() {
  flush_partial_sums();
  vec4 total = vec4(0);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kQuadsN; ++j) total += sums[i][j];
  }
  if (!all(lessThan(abs(total), vec4(INFINITY)))) nearest_overflow = 0;
}
#else
void clear_partial_sums() {}
void finish_sums() {}
#endif

void clear_sums() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kQuadsN; ++j) sums[i][j] = vec4(0);
  }
  clear_partial_sums();
}

void multiply(int a_start, int b_start) {
  uvec4 a[kFragmentsM];
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) a[i] = tile[a_start + a_row(fragment_m(i))];
  [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
    const uvec4 b = tile[b_start + (j % 4 * (kN / 4) + quad_n(j / 4)) * kBPitch];
    [[unroll]] for (int k = 0; k < 4; ++k) {
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
#ifdef FLOAT16
        partial_sums[i][j] = fma(unpackFloat2x16(a[i][k]), unpackFloat2x16(b[k]), partial_sums[i][j]);
#else
        sums[i][j / 4][j % 4] = fma(uintBitsToFloat(a[i][k]), uintBitsToFloat(b[k]), sums[i][j / 4][j % 4]);
#endif
      }
    }
  }
#ifdef FLOAT16
  if (++partial_steps == kPartialSteps) flush_partial_sums();
#endif
}

void spill_sums(int first, int count, int pitch) {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    const int row = fragment_m(i) - first;
    if (row < 0 || row >= count) continue;
    [[unroll]] for (int j = 0; j < kQuadsN; ++j) tile[row * pitch + quad_n(j)] = floatBitsToUint(sums[i][j]);
  }
}
#endif
