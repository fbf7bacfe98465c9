#version 460
// FlashAttention with cooperative matrices. The workgroup shares each block of keys and values. A subgroup
// takes `kMatrixM` queries, and keeps them, their scores and their results in matrices.
//
// A matrix does not say which invocation holds which row. So the matrices of a row are first combined element
// by element, and only the one that remains goes through shared memory to be reduced. What a row needs comes
// back as a matrix that repeats one column.
#include "common.glsl"
#include "attention.glsl"

CONSTANT(45, kSubgroupSize);
/// A bit for each bias that is aligned vectors of fp16. The others are summed in float32.
CONSTANT(46, kVectorBiases);
CONSTANT(47, kWorkPitch);

const int kScoreFragments = kKeys / kMatrixN;
const int kResultFragments = kValueChannels / kMatrixN;
const int kMatrixQuads = kMatrixN / 4;
const int kMatrixVectors = kMatrixK / 8;
const bool kStoresHalves = (kResultAccess & kTypeMask) == kFloat16;
const int kResultElements = kStoresHalves ? 8 : 4;
const int kResultVectors = kValueChannels / kResultElements;
const int kResultPitch = kResultVectors | 1;

// Shared memory holds the keys, the values and then a row for each query, through which its biases and its
// probabilities pass. Before all of those it holds the queries, and after them the results.
const int kValueStart = kKeys * kKeyPitch;
const int kWorkStart = kValueStart + kKeys * kValuePitch;
shared float peaks[kQueries];
/// For each query, the factor by which its sums decay. At the end, it is one over the sum of its weights.
shared float factors[kQueries];
/// For each key of the last block, 0, or minus infinity if there is no such key.
shared float key_masks[kKeys];

#define LANE int(gl_SubgroupInvocationID)
#define FIRST_ROW (int(gl_SubgroupID) * kMatrixM)

MatrixA queries[kKeyChannels / kMatrixK];
MatrixC scores[kScoreFragments];
MatrixC results[kResultFragments];
MatrixC totals;  ///< The sum of each row is that of a query's weights.

int work_row(int row) { return kWorkStart + FIRST_ROW * kWorkPitch + row * kWorkPitch; }

// Biases become matrices through shared memory, since NVIDIA's driver loads a matrix from global memory one
// element at a time.

bool has_vectors(int bias) { return (kVectorBiases >> bias & 1) != 0; }
bool is_needed(int bias) { return bias < kBiasCount - 1 || !skips_mask; }

const int kBiasVectors = kMatrixM * kKeys / 8;
const int kBiasLoads = (kBiasVectors + kSubgroupSize - 1) / kSubgroupSize;
uvec4 fetched_bias[kBiasLoads];

/// Returns the vector and the row of one of a lane's loads of a bias.
ivec2 bias_place(int load) {
  const int item = load * kSubgroupSize + LANE;
  return ivec2(umod(item, kKeys / 8), udiv(item, kKeys / 8));
}

void fetch_bias(int index, int first_key) {
  if (!has_vectors(index) || !is_needed(index)) return;
  [[unroll]] for (int i = 0; i < kBiasLoads; ++i) {
    const int query = min(first_query + FIRST_ROW + bias_place(i).y, p.query_count - 1);
    const int key = min(first_key + 8 * bias_place(i).x, p.key_count - 8);
    fetched_bias[i] =
        InWord4(element(p.biases[index].batch.data, offset_of(p.biases[index], query, key), 2)).v;
  }
}

void add_fetched_bias() {
  synchronize_subgroup();
  [[unroll]] for (int i = 0; i < kBiasLoads; ++i) {
    if (kBiasVectors >= kSubgroupSize || LANE < kBiasVectors)
      tile[work_row(bias_place(i).y) + bias_place(i).x] = fetched_bias[i];
  }
  synchronize_subgroup();
  [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
    MatrixH bias;
    coopMatLoad(bias, tile, work_row(0) + j * kMatrixN / 8, kWorkPitch, kRowMajor);
    scores[j] += MatrixC(bias);
  }
}

/// Sets the scores to the sum of the biases that are not vectors.
void load_other_biases(int first_key) {
  synchronize_subgroup();
  for (int item = LANE; item < kMatrixM * kKeys / 4; item += kSubgroupSize) {
    const int row = udiv(item, kKeys / 4);
    const int key = first_key + 4 * umod(item, kKeys / 4);
    vec4 sum = vec4(0);
    [[unroll]] for (int index = 0; index < kBiasCount; ++index) {
      if (!has_vectors(index) && is_needed(index))
        sum += load_bias(index, first_query + FIRST_ROW + row, key);
    }
    tile[work_row(row) + umod(item, kKeys / 4)] =
        floatBitsToUint(mix(vec4(0), sum, first_of_four(p.key_count - key)));
  }
  synchronize_subgroup();
  [[unroll]] for (int j = 0; j < kScoreFragments; ++j)
    coopMatLoad(scores[j], tile, work_row(0) + j * kMatrixQuads, kWorkPitch, kRowMajor);
}

/// Starts the scores as the sum of the biases, which is minus infinity past the last key. The first bias has
/// been fetched with the keys.
void begin_scores(int first_key) {
  const int needed = (1 << kBiasCount - int(skips_mask)) - 1;
  [[unroll]] for (int j = 0; j < kScoreFragments; ++j)
    scores[j] = MatrixC(0);
  if (kVectorBiases != (1 << kBiasCount) - 1 && (needed & ~kVectorBiases) != 0) load_other_biases(first_key);
  [[unroll]] for (int index = 0; index < kBiasCount; ++index) {
    if (index > 0) fetch_bias(index, first_key);
    if (has_vectors(index) && is_needed(index)) add_fetched_bias();
  }
  if (!kHasRaggedKeys || first_key + kKeys <= p.key_count) return;
  [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
    MatrixC mask;
    coopMatLoad(mask, key_masks, j * kMatrixN, 0, kRowMajor);
    scores[j] += mask;
  }
}

void multiply_keys() {
  [[unroll]] for (int k = 0; k < kKeyChannels / kMatrixK; ++k) {
    [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
      MatrixB block;
      coopMatLoad(block, tile, j * kMatrixN * kKeyPitch + k * kMatrixVectors, kKeyPitch, kColumnMajor);
      scores[j] = coopMatMulAdd(queries[k], block, scores[j]);
    }
  }
}

/// Returns the maximum or the sum of the matrix's row `LANE`. A subgroup has a lane for each row.
float reduce_row(MatrixC matrix, bool is_max) {
  synchronize_subgroup();
  coopMatStore(matrix, tile, work_row(0), kWorkPitch, kRowMajor);
  synchronize_subgroup();
  if (LANE >= kMatrixM) return 0;
  vec4 all = floats_at(work_row(LANE));
  [[unroll]] for (int quad = 1; quad < kMatrixQuads; ++quad)
    all = is_max ? max(all, floats_at(work_row(LANE) + quad)) : all + floats_at(work_row(LANE) + quad);
  return is_max ? max(max(all.x, all.y), max(all.z, all.w)) : all.x + all.y + (all.z + all.w);
}

float own_peak = LOWEST;  ///< The highest score so far of the query `LANE`.

void update_peaks() {
  MatrixC highest = scores[0];
  [[unroll]] for (int j = 1; j < kScoreFragments; ++j) {
    [[unroll]] for (int at = 0; at < highest.length(); ++at)
      highest[at] = max(highest[at], scores[j][at]);
  }
  const float peak = max(own_peak, reduce_row(highest, true));
  if (LANE < kMatrixM) {
    peaks[FIRST_ROW + LANE] = peak;
    factors[FIRST_ROW + LANE] = exp(own_peak - peak);
  }
  own_peak = peak;
  synchronize_subgroup();
}

/// Leaves the scores' exponentials in shared memory, and rescales the sums to the new peaks.
void exponentiate() {
  MatrixC peak, decay;
  coopMatLoad(peak, peaks, FIRST_ROW, 0, kColumnMajor);
  coopMatLoad(decay, factors, FIRST_ROW, 0, kColumnMajor);
  totals = totals * decay;
  [[unroll]] for (int j = 0; j < kResultFragments; ++j)
    results[j] = results[j] * decay;
  [[unroll]] for (int j = 0; j < kScoreFragments; ++j) {
    MatrixC weights = scores[j] - peak;
    [[unroll]] for (int at = 0; at < weights.length(); ++at)
      weights[at] = exp(weights[at]);
    totals += weights;
    coopMatStore(MatrixH(weights), tile, work_row(0) + j * kMatrixN / 8, kWorkPitch, kRowMajor);
  }
  synchronize_subgroup();
}

void multiply_values() {
  [[unroll]] for (int k = 0; k < kKeys / kMatrixK; ++k) {
    MatrixA weights;
    coopMatLoad(weights, tile, work_row(0) + k * kMatrixVectors, kWorkPitch, kRowMajor);
    [[unroll]] for (int j = 0; j < kResultFragments; ++j) {
      MatrixB block;
      coopMatLoad(block, tile, kValueStart + k * kMatrixK * kValuePitch + j * kMatrixN / 8, kValuePitch,
                  kRowMajor);
      results[j] = coopMatMulAdd(weights, block, results[j]);
    }
  }
}

/// Leaves the results in shared memory, in the type in which they are stored. This loop stays apart from the
/// stores, since a compiler that does not unroll it keeps `results` in memory throughout.
void stage_results() {
  const float total = reduce_row(totals, false);
  if (LANE < kMatrixM) factors[FIRST_ROW + LANE] = 1 / total;
  barrier();
  MatrixC inverse;
  coopMatLoad(inverse, factors, FIRST_ROW, 0, kColumnMajor);
  [[unroll]] for (int j = 0; j < kResultFragments; ++j) {
    const int start = FIRST_ROW * kResultPitch + j * kMatrixN / kResultElements;
    if (kStoresHalves) {
      coopMatStore(MatrixH(results[j] * inverse), tile, start, kResultPitch, kRowMajor);
    } else {
      coopMatStore(results[j] * inverse, tile, start, kResultPitch, kRowMajor);
    }
  }
  synchronize_subgroup();
}

void store_results() {
  const Matrices view = p.result.values;
  for (int item = LANE; item < kMatrixM * kResultVectors; item += kSubgroupSize) {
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
  fetch_bias(0, 0);
  for (int key = THREAD; kHasRaggedKeys && key < kKeys; key += kThreads)
    key_masks[key] = key < umod(p.key_count, kKeys) ? 0 : -INFINITY;
  barrier();
  [[unroll]] for (int k = 0; k < kKeyChannels / kMatrixK; ++k)
    coopMatLoad(queries[k], tile, FIRST_ROW * kKeyPitch + k * kMatrixVectors, kKeyPitch, kRowMajor);
  totals = MatrixC(0);
  [[unroll]] for (int j = 0; j < kResultFragments; ++j)
    results[j] = MatrixC(0);

  int first_key = 0;
  do {
    barrier();
    store_keys(0);
    store_values(kValueStart);
    if (kIsCosine) l2_normalize(0, kKeys, 1);
    begin_scores(first_key);
    first_key += kKeys;
    if (first_key < p.key_count) {
      fetch_bias(0, first_key);
      fetch_keys(first_key);
    }
    barrier();
    multiply_keys();
    update_peaks();
    exponentiate();
    multiply_values();
  } while (first_key < p.key_count);
  stage_results();
  store_results();
  report_overflow();
}
