#version 460
// FlashAttention with cooperative matrices. The workgroup shares each block of keys and values. A subgroup
// keeps its own queries, scores and results in matrices.
//
// A matrix does not say which invocation holds which row. So the matrices of a row are first combined element
// by element, and only the one that remains goes through shared memory to be reduced. What a row needs comes
// back as a matrix that repeats one column.
#include "common.glsl"
#include "attention.glsl"

CONSTANT(45, kSubgroupSize);
/// A bit for each bias that is whole, aligned matrices, and so loads straight from memory.
CONSTANT(46, kMatrixBiases);
CONSTANT(47, kWorkPitch);

const bool kStagesBiases = kMatrixBiases != (1 << kBiasCount) - 1;
const int kRows = kQueries / (kThreads / kSubgroupSize);  ///< The number of a subgroup's queries.
const int kFragmentsM = kRows / kMatrixM;
const int kScoreFragments = kKeys / kMatrixN;
const int kResultFragments = kValueChannels / kMatrixN;
const int kMatrixQuads = kMatrixN / 4;
const int kMatrixVectors = kMatrixK / 8;

// Shared memory holds the keys, the values and then a row for each query, through which its biases, its
// probabilities and its results pass. Before all of those, it holds the queries.
const int kValueStart = kKeys * kKeyPitch;
const int kWorkStart = kValueStart + kKeys * kValuePitch;
shared float peaks[kQueries];
/// For each query, the factor by which its sums decay. At the end, it is the sum of its weights.
shared float factors[kQueries];
/// For each key of the last block, 0, or minus infinity if there is no such key.
shared float key_masks[kKeys];

#define LANE int(gl_SubgroupInvocationID)
#define FIRST_ROW (int(gl_SubgroupID) * kRows)

MatrixA queries[kFragmentsM][kKeyChannels / kMatrixK];
MatrixC scores[kFragmentsM][kScoreFragments];
MatrixC results[kFragmentsM][kResultFragments];
MatrixC totals[kFragmentsM];  ///< The sum of each row is that of a query's weights.

int work_row(int row) { return kWorkStart + FIRST_ROW * kWorkPitch + row * kWorkPitch; }

MatrixC aligned_bias(int index, int query, int key) {
  const Matrices bias = p.biases[index];
  const int offset = offset_of(bias, min(query, p.query_count - kMatrixM),
                               kHasRaggedKeys ? min(key, p.key_count - kMatrixN) : key);
  if ((bias_access[index] & kTypeMask) == kFloat32) {
    MatrixC floats;
    coopMatLoad(floats, InVectors(element(bias.batch.data, offset, 4)).v, 0, bias.row_stride / 4, kRowMajor);
    return floats;
  }
  MatrixH halves;
  coopMatLoad(halves, InVectors(element(bias.batch.data, offset, 2)).v, 0, bias.row_stride / 8, kRowMajor);
  return MatrixC(halves);
}

bool is_aligned(int bias) { return (kMatrixBiases >> bias & 1) != 0; }
bool is_needed(int bias) { return bias < kBiasCount - 1 || !skips_mask; }

/// Leaves the sum of the biases that are not aligned in shared memory.
void stage_biases(int first_key) {
  synchronize_subgroup();
  for (int item = LANE; item < kRows * kKeys / 4; item += kSubgroupSize) {
    const int row = udiv(item, kKeys / 4);
    const int quad = umod(item, kKeys / 4);
    vec4 sum = vec4(0);
    [[unroll]] for (int index = 0; index < kBiasCount; ++index) {
      if (!is_aligned(index) && is_needed(index))
        sum += load_bias(index, first_query + FIRST_ROW + row, first_key + 4 * quad);
    }
    tile[work_row(row) + quad] =
        floatBitsToUint(mix(vec4(0), sum, first_of_four(p.key_count - first_key - 4 * quad)));
  }
  synchronize_subgroup();
}

/// Starts the scores as the sum of the biases, which is minus infinity past the last key.
void begin_scores(int first_key) {
  if (kStagesBiases) stage_biases(first_key);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
      scores[i][j] = MatrixC(0);
      if (kStagesBiases)
        coopMatLoad(scores[i][j], tile, work_row(i * kMatrixM) + j * kMatrixQuads, kWorkPitch, kRowMajor);
    }
  }
  [[unroll]] for (int index = 0; index < kBiasCount; ++index) {
    if (!is_aligned(index) || !is_needed(index)) continue;
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
      [[unroll]] for (int j = 0; j < kScoreFragments; ++j)
        scores[i][j] += aligned_bias(index, first_query + FIRST_ROW + i * kMatrixM, first_key + j * kMatrixN);
    }
  }
  if (!kHasRaggedKeys || first_key + kKeys <= p.key_count) return;
  [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
    MatrixC mask;
    coopMatLoad(mask, key_masks, j * kMatrixN, 0, kRowMajor);
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      scores[i][j] += mask;
  }
}

void multiply_keys() {
  [[unroll]] for (int k = 0; k < kKeyChannels / kMatrixK; ++k) {
    [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
      MatrixB block;
      coopMatLoad(block, tile, j * kMatrixN * kKeyPitch + k * kMatrixVectors, kKeyPitch, kColumnMajor);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        scores[i][j] = coopMatMulAdd(queries[i][k], block, scores[i][j]);
    }
  }
}

/// Returns the maximum or the sum of a row of the float32 matrix in shared memory.
float reduce_row(int row, bool is_max) {
  vec4 all = floats_at(work_row(row));
  [[unroll]] for (int quad = 1; quad < kMatrixQuads; ++quad)
    all = is_max ? max(all, floats_at(work_row(row) + quad)) : all + floats_at(work_row(row) + quad);
  return is_max ? max(max(all.x, all.y), max(all.z, all.w)) : all.x + all.y + (all.z + all.w);
}

void update_peaks() {
  synchronize_subgroup();
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    MatrixC highest = scores[i][0];
    [[unroll]] for (int j = 1; j < kScoreFragments; ++j) {
      [[unroll]] for (int at = 0; at < highest.length(); ++at)
        highest[at] = max(highest[at], scores[i][j][at]);
    }
    coopMatStore(highest, tile, work_row(i * kMatrixM), kWorkPitch, kRowMajor);
  }
  synchronize_subgroup();
  for (int row = LANE; row < kRows; row += kSubgroupSize) {
    const float before = peaks[FIRST_ROW + row];
    const float peak = max(before, reduce_row(row, true));
    peaks[FIRST_ROW + row] = peak;
    factors[FIRST_ROW + row] = exp(before - peak);
  }
  synchronize_subgroup();
}

/// Leaves the scores' exponentials in shared memory, and rescales the sums to the new peaks.
void exponentiate() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    MatrixC peak, decay;
    coopMatLoad(peak, peaks, FIRST_ROW + i * kMatrixM, 0, kColumnMajor);
    coopMatLoad(decay, factors, FIRST_ROW + i * kMatrixM, 0, kColumnMajor);
    totals[i] = totals[i] * decay;
    [[unroll]] for (int j = 0; j < kResultFragments; ++j)
      results[i][j] = results[i][j] * decay;
    [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
      MatrixC weights = scores[i][j] - peak;
      [[unroll]] for (int at = 0; at < weights.length(); ++at)
        weights[at] = exp(weights[at]);
      totals[i] += weights;
      coopMatStore(MatrixH(weights), tile, work_row(i * kMatrixM) + j * kMatrixN / 8, kWorkPitch, kRowMajor);
    }
  }
  synchronize_subgroup();
}

void multiply_values() {
  [[unroll]] for (int k = 0; k < kKeys / kMatrixK; ++k) {
    MatrixA weights[kFragmentsM];
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatLoad(weights[i], tile, work_row(i * kMatrixM) + k * kMatrixVectors, kWorkPitch, kRowMajor);
    [[unroll]] for (int j = 0; j < kResultFragments; ++j) {
      MatrixB block;
      coopMatLoad(block, tile, kValueStart + k * kMatrixK * kValuePitch + j * kMatrixN / 8, kValuePitch,
                  kRowMajor);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        results[i][j] = coopMatMulAdd(weights[i], block, results[i][j]);
    }
  }
}

// The lanes of a subgroup step through the quads of its rows of one float32 matrix.
const int kQuadSteps = (kRows * kMatrixQuads + kSubgroupSize - 1) / kSubgroupSize;
ivec2 quad_place(int step) {
  const int item = umod(step * kSubgroupSize + LANE, kRows * kMatrixQuads);
  return ivec2(umod(item, kMatrixQuads), udiv(item, kMatrixQuads));
}

void store_results() {
  int rows[kQuadSteps];
  [[unroll]] for (int step = 0; step < kQuadSteps; ++step)
    rows[step] = row_of(p.result, min(first_query + FIRST_ROW + quad_place(step).y, p.query_count - 1));
  synchronize_subgroup();
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
    coopMatStore(totals[i], tile, work_row(i * kMatrixM), kWorkPitch, kRowMajor);
  synchronize_subgroup();
  for (int row = LANE; row < kRows; row += kSubgroupSize) factors[FIRST_ROW + row] = reduce_row(row, false);
  [[unroll]] for (int j = 0; j < kResultFragments; ++j) {
    synchronize_subgroup();
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatStore(results[i][j], tile, work_row(i * kMatrixM), kWorkPitch, kRowMajor);
    synchronize_subgroup();
    [[unroll]] for (int step = 0; step < kQuadSteps; ++step) {
      const ivec2 place = quad_place(step);
      store_result(first_query + FIRST_ROW + place.y, rows[step], j * kMatrixN + 4 * place.x,
                   floats_at(work_row(place.y) + place.x), factors[FIRST_ROW + place.y]);
    }
  }
}

void main() {
  begin_attention();
  for (int row = THREAD; row < kQueries; row += kThreads) peaks[row] = LOWEST;
  for (int key = THREAD; kHasRaggedKeys && key < kKeys; key += kThreads)
    key_masks[key] = key < umod(p.key_count, kKeys) ? 0 : -INFINITY;
  barrier();
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int k = 0; k < kKeyChannels / kMatrixK; ++k)
      coopMatLoad(queries[i][k], tile, (FIRST_ROW + i * kMatrixM) * kKeyPitch + k * kMatrixVectors, kKeyPitch,
                  kRowMajor);
    totals[i] = MatrixC(0);
    [[unroll]] for (int j = 0; j < kResultFragments; ++j)
      results[i][j] = MatrixC(0);
  }

  int first_key = 0;
  do {
    barrier();
    begin_scores(first_key);
    store_keys(0);
    store_values(kValueStart);
    if (kIsCosine) l2_normalize(0, kKeys, 1);
    barrier();
    first_key += kKeys;
    if (first_key < p.key_count) fetch_keys(first_key);
    multiply_keys();
    update_peaks();
    exponentiate();
    multiply_values();
  } while (first_key < p.key_count);
  store_results();
  report_overflow();
}
