#version 460
// A batched GEMM of two computed matrices, with any strides.
#include "common.glsl"
#include "tile.glsl"

PARAMETERS(MatMul);
CONSTANT(10, kResultAccess);
CONSTANT(11, kLeftAccess);
CONSTANT(12, kRightAccess);
CONSTANT(13, kM);
CONSTANT(14, kN);
/// The number of vectors along K that are in shared memory at once.
CONSTANT(15, kStageVectors);

const int kBPitch = kStageVectors | 1;
const int kBStart = kM * kBPitch;
const int kResultPitch = kN / 4 | 1;
#include "mma.glsl"

int a_row(int m) { return m * kBPitch; }
ivec2 operand_starts(int vector) { return ivec2(vector, kBStart + vector); }

/// Loads a chunk of `rows` rows. Neighbouring invocations read along the operand's contiguous axis.
void load_chunk(Matrices operand, int start, int rows, int rows_left, int k, int access, bool is_b) {
  const bool is_along_k = access > kTypeMask;
  for (int item = THREAD; item < rows * kStageVectors; item += kThreads) {
    const int row = is_along_k ? udiv(item, kStageVectors) : umod(item, rows);
    const int vector = is_along_k ? umod(item, kStageVectors) : udiv(item, rows);
    const int column = k + vector * kVectorElements;
    tile[(is_b ? kBStart + b_row(row) : a_row(row)) + vector] = pack_operands(
        load_operands(operand.batch.data, start + row * operand.row_stride + column * operand.column_stride,
                      operand.column_stride, row < rows_left ? p.k - column : 0, access));
  }
}

void main() {
  const int tiles_n = divide_up(p.n, kN);
  const int tiles_m = divide_up(p.m, kM);
  const int first_n = GROUP % tiles_n * kN;
  const int first_m = GROUP / tiles_n % tiles_m * kM;
  const Position batch = position_of(GROUP / tiles_n / tiles_m, p.batch);
  const int left = offset_of(batch, p.left.batch) + first_m * p.left.row_stride;
  const int right = offset_of(batch, p.right.batch) + first_n * p.right.row_stride;

  clear_sums();
  for (int k = 0; k < p.k; k += kStageVectors * kVectorElements) {
    load_chunk(p.left, left, kM, p.m - first_m, k, kLeftAccess, false);
    load_chunk(p.right, right, kN, p.n - first_n, k, kRightAccess, true);
    barrier();
    multiply_stage();
    barrier();
  }
  finish_sums();
  spill_sums(0, kM, kResultPitch);
  barrier();

  const int result = offset_of(batch, p.result.batch);
  for (int item = THREAD; item < kM * kN / 4; item += kThreads) {
    const int row = udiv(item, kN / 4);
    const int quad = umod(item, kN / 4);
    const int m = first_m + row;
    const int n = first_n + 4 * quad;
    if (m >= p.m || n >= p.n) continue;
    store4(p.result.batch.data, result + m * p.result.row_stride + n * p.result.column_stride,
           p.result.column_stride, p.n - n, kResultAccess, floats_at(row * kResultPitch + quad));
  }
  report_overflow();
}
