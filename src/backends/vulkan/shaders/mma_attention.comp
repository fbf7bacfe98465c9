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

// Shared memory holds the keys, the values and then a row for each query, through which its biases and its
// probabilities pass. Before all of those it holds the queries, and after them the results.
const bool kStoresHalves = (kResultAccess & kTypeMask) == kFloat16;
const int kResultElements = kStoresHalves ? 8 : 4;
const int kResultVectors = kValueChannels / kResultElements;
const int kResultPitch = kResultVectors | 1;
const int kValueStart = kKeys * kKeyPitch;
const int kWorkStart = kValueStart + kKeys * kValuePitch;
shared float peaks[kQueries];
/// For each query, the factor by which its sums decay. At the end, it is one over the sum of its weights.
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
  [[unroll]] for (int first = 0; first < kRows; first += kSubgroupSize) {
    const int row = first + LANE;
    if (kRows % kSubgroupSize != 0 && row >= kRows) continue;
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

/// The results take the place of all else in shared memory, in the type in which they are stored.
void stage_results() {
  synchronize_subgroup();
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
    coopMatStore(totals[i], tile, work_row(i * kMatrixM), kWorkPitch, kRowMajor);
  synchronize_subgroup();
  [[unroll]] for (int row = 0; row < kRows; row += kSubgroupSize) {
    if (row + LANE < kRows) factors[FIRST_ROW + row + LANE] = 1 / reduce_row(row + LANE, false);
  }
  barrier();
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    MatrixC inverse;
    coopMatLoad(inverse, factors, FIRST_ROW + i * kMatrixM, 0, kColumnMajor);
    [[unroll]] for (int j = 0; j < kResultFragments; ++j) {
      const int start = (FIRST_ROW + i * kMatrixM) * kResultPitch + j * kMatrixN / kResultElements;
      if (kStoresHalves) {
        coopMatStore(MatrixH(results[i][j] * inverse), tile, start, kResultPitch, kRowMajor);
      } else {
        coopMatStore(results[i][j] * inverse, tile, start, kResultPitch, kRowMajor);
      }
    }
  }
  synchronize_subgroup();
}

void store_results() {
  const Matrices view = p.result.values;
  for (int item = LANE; item < kRows * kResultVectors; item += kSubgroupSize) {
    const int row = FIRST_ROW + udiv(item, kResultVectors);
    const int channel = umod(item, kResultVectors) * kResultElements;
    if (first_query + row >= p.query_count || channel >= p.value_channels) continue;
    // A query whose keys are all masked has NaN, from 0 times infinity.
    const bool is_zero = p.zeroes_nan != 0 && !(factors[row] < INFINITY);
    const uvec4 vector = is_zero ? uvec4(0) : tile[row * kResultPitch + umod(item, kResultVectors)];
    if (kStoresHalves) {
      store_vector(p.result, first_query + row, channel, p.value_channels, kResultAccess, vector);
    } else {
      store4(view.batch.data, offset_of(view, row_of(p.result, first_query + row), channel),
             view.column_stride, p.value_channels - channel, kResultAccess, uintBitsToFloat(vector));
    }
  }
}

void main() {
  begin_attention();
  [[unroll]] for (int first = 0; first < kQueries; first += kThreads)
    if (first + THREAD < kQueries) peaks[first + THREAD] = LOWEST;
  [[unroll]] for (int first = 0; first < (kHasRaggedKeys ? kKeys : 0); first += kThreads) {
    const int key = first + THREAD;
    if (key < kKeys) key_masks[key] = key < umod(p.key_count, kKeys) ? 0 : -INFINITY;
  }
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
  stage_results();
  store_results();
  report_overflow();
}
