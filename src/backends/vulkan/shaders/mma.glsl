// The multiply-accumulate of a workgroup's kM x kN tile, in three variants:
//
//   MATRICES  Cooperative matrices of fp16.
//   FLOAT16   Pairs along K in packed fp16.
//   neither   float32.
//
// Both operands are in `tile`, with K along their rows. The includer defines `kM`, `kN`, `kBPitch` and
// `kStageVectors`, which is the K of one `multiply_stage`, before this file. It defines `a_row` and
// `operand_starts` after it.
#include "fragments.glsl"

/// The number of a convolution's rows of taps that share their matrices of A.
CONSTANT(27, kSharingRows);

/// Returns the offset of row `m` of A, in vectors. The rows of a matrix must be evenly spaced, and the
/// offsets of two numbers that share no bit must add up to that of their sum.
int a_row(int m);
/// Returns where the rows of A and of B have their `vector`th vector of the stage.
ivec2 operand_starts(int vector);

#ifdef MATRICES
int b_row(int n) { return n * kBPitch; }

/// Returns where the subgroup's first fragments of A and of B have their `vector`th vector of the stage.
ivec2 own_starts(int vector) {
  return operand_starts(vector) + ivec2(a_row(fragment_m(0)), b_row(fragment_n(0)));
}

void multiply(int vector) {
  const ivec2 starts = own_starts(vector);
  MatrixB b[kFragmentsN];
  [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
    coopMatLoad(b[j], tile, starts.y + b_row(j * kMatrixN), kBPitch, kColumnMajor);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    MatrixA a;
    coopMatLoad(a, tile, starts.x + a_row(i * kFragmentsAcross * kMatrixM), a_row(1) - a_row(0), kRowMajor);
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
      sums[i][j] = coopMatMulAdd(a, b[j], sums[i][j]);
  }
}

/// Multiplies one vector of each of `kSharingRows` rows of taps. A fragment of A is a row of pixels, so the
/// next row of taps needs only one new fragment.
void multiply_rows(int vector) {
  const ivec2 starts = own_starts(vector);
  MatrixA a[kFragmentsM + kSharingRows - 1];
  [[unroll]] for (int row = 0; row < kSharingRows; ++row) {
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
      if (row == 0 || i == kFragmentsM - 1)
        coopMatLoad(a[row + i], tile, starts.x + a_row((row + i) * kFragmentsAcross * kMatrixM),
                    a_row(1) - a_row(0), kRowMajor);
    }
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
      MatrixB b;
      coopMatLoad(b, tile, starts.y + row * (kStageVectors / kSharingRows) + b_row(j * kMatrixN), kBPitch,
                  kColumnMajor);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        sums[i][j] = coopMatMulAdd(a[row + i], b, sums[i][j]);
    }
  }
}

/// The loop is unrolled, so that each offset is a constant and loads can overtake earlier products.
void multiply_stage() {
  [[unroll]] for (int vector = 0; vector < kStageVectors / kSharingRows; vector += kMatrixK / 8) {
    if (kSharingRows > 1) {
      multiply_rows(vector);
    } else {
      multiply(vector);
    }
  }
}

#else
/// B's rows are sorted by their place in a quad, so that neighbouring invocations read neighbouring rows.
int b_row(int n) { return (umod(n, 4) * (kN / 4) + udiv(n, 4)) * kBPitch; }

#ifdef FLOAT16
/// Pairs of fp16, which are kept as words, since some compilers split a loop's 16-bit vectors into their
/// halves.
uint partial_sums[kFragmentsM][kFragmentsN];
#endif

/// Multiplies one vector along K. `is_first` starts new partial sums.
void multiply(int vector, bool is_first) {
  // With the invocation's own part in `starts`, each load's offset is a constant in its instruction.
  const ivec2 starts = operand_starts(vector) + ivec2(a_row(fragment_m(0)), quad_n(0) * kBPitch);
  uvec4 a[kFragmentsM];
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
    a[i] = tile[starts.x + a_row(i * (kThreads / kUnitsN))];
  [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
    const uvec4 b = tile[starts.y + (j % 4 * (kN / 4) + j / 4 * kUnitsN) * kBPitch];
    [[unroll]] for (int k = 0; k < 4; ++k) {
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
#ifdef FLOAT16
        const f16vec2 left = unpackFloat2x16(a[i][k]);
        const f16vec2 right = unpackFloat2x16(b[k]);
        partial_sums[i][j] = packFloat2x16(
            is_first && k == 0 ? left * right : fma(left, right, unpackFloat2x16(partial_sums[i][j])));
#else
        sums[i][j / 4][j % 4] = fma(uintBitsToFloat(a[i][k]), uintBitsToFloat(b[k]), sums[i][j / 4][j % 4]);
#endif
      }
    }
  }
}

#ifdef FLOAT16
/// Two-stage accumulation: the fp16 sums move to `sums` after at most this many vectors, which are 36
/// products for each, before their rounding errors outgrow those of the operands.
const int kMaxRunVectors = 9;
const int kRuns = (kStageVectors + kMaxRunVectors - 1) / kMaxRunVectors;

void multiply_stage() {
  [[dont_unroll]] for (int run = 0; run < kRuns; ++run) {
    const int first = udiv(run * kStageVectors, kRuns);
    const int end = udiv((run + 1) * kStageVectors, kRuns);
    multiply(first, true);
    [[dont_unroll]] for (int vector = first + 1; vector < end; ++vector)
      multiply(vector, false);
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
      [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
        const f16vec2 pair = unpackFloat2x16(partial_sums[i][j]);
        sums[i][j / 4][j % 4] += float(pair.x + pair.y);
      }
    }
  }
}
#else
void multiply_stage() {
  [[dont_unroll]] for (int vector = 0; vector < kStageVectors; ++vector)
    multiply(vector, false);
}
#endif

#endif
