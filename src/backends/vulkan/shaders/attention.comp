#version 460
// Fused attention with an online softmax (FlashAttention). A workgroup takes a block of queries through all
// blocks of keys. Both GEMMs go from shared memory to shared memory, since a cooperative matrix does not say
// which invocation holds which row.
#include "common.glsl"
#include "tile.glsl"
#include "tokens.glsl"

PARAMETERS(Attention);
CONSTANT(30, kQueries);
CONSTANT(31, kKeys);
/// The channels of the keys and of the values, rounded up to whole matrices.
CONSTANT(32, kKeyChannels);
CONSTANT(33, kValueChannels);
CONSTANT(34, kQueryAccess);
CONSTANT(35, kKeyAccess);
CONSTANT(36, kValueAccess);
CONSTANT(37, kResultAccess);
CONSTANT(38, kBiasCount);
CONSTANT(39, kBiasAccess0);
CONSTANT(40, kBiasAccess1);
CONSTANT(41, kBiasAccess2);
CONSTANT(42, kSubgroups);
/// Whether the last block of keys is partly empty.
FLAG(44, kHasRaggedKeys);
int bias_access[kMaxBiases] = int[](kBiasAccess0, kBiasAccess1, kBiasAccess2);

// Shared memory holds the queries, then the keys or the values, and then the scores. The probabilities and
// their product with the values take the place of the scores.
const int kKeyVectors = kKeyChannels / kVectorElements;
const int kValueVectors = kValueChannels / kVectorElements;
const int kKeyPitch = kKeyVectors | 1;
const int kValuePitch = kValueVectors | 1;
const int kScorePitch = kKeys / 4 | 1;
const int kWeightPitch = kKeys / kVectorElements | 1;
const int kResultPitch = kValueChannels / 4 | 1;
const int kKeyStart = kQueries * kKeyPitch;
const int kScoreStart = kKeyStart + kKeys * (kKeyPitch > kValuePitch ? kKeyPitch : kValuePitch);
const int kResultStart = kScoreStart + kQueries * kWeightPitch;
shared float lane_values[kThreads];

// Each query has several lanes. A lane takes a run of keys, and every `kLanes`th quad of the result.
const int kLanes = kThreads / kQueries;
const int kLaneQuads = kKeys / 4 / kLanes;
const int kResultQuads = (kValueChannels / 4 + kLanes - 1) / kLanes;
#define QUERY (udiv(THREAD, kLanes))
#define LANE (umod(THREAD, kLanes))

/// Returns the `item`th vector of a block of tokens, which is zeros past their end.
uvec4 load_item(Tokens tokens, int first, int item, int token_count, int vectors, int channels, int access) {
  const Matrices view = tokens.values;
  const int token = first + udiv(item, vectors);
  const int row = row_of(tokens, min(token, token_count - 1));
  const int channel = umod(item, vectors) * kVectorElements;
  const int offset = offset_of(view, max(row, 0), channel < channels ? channel : 0);
  return load_vector(view.batch.data, offset, view.column_stride,
                     row < 0 || token >= token_count ? 0 : channels - channel, access);
}

void store_item(int start, int item, int rows, int vectors, uvec4 vector) {
  if (rows * vectors % kThreads == 0 || item < rows * vectors)
    tile[start + udiv(item, vectors) * (vectors | 1) + umod(item, vectors)] = vector;
}

#ifdef MATRICES
// The subgroups form a grid over a product's matrices.
const int kUnitsM = kSubgroups < kQueries / kMatrixM ? kSubgroups : kQueries / kMatrixM;
const int kUnitsN = kSubgroups / kUnitsM;
#endif

/// Multiplies the kQueries x k matrix at `a` by the k x n matrix at `kKeyStart`, or by the transpose of an n
/// x k one. The product goes to `result`.
void multiply(int a, int a_pitch, int b_pitch, int n, int k, bool is_transposed, int result) {
  const int result_pitch = n / 4 | 1;
#ifdef MATRICES
  [[unroll]] for (int i = 0; i < kQueries / kMatrixM / kUnitsM; ++i) {
    const int row = (i * kUnitsM + umod(int(gl_SubgroupID), kUnitsM)) * kMatrixM;
    MatrixA left[(kKeys > kKeyChannels ? kKeys : kKeyChannels) / kMatrixK];
    [[unroll]] for (int at = 0; at < k / kMatrixK; ++at)
      coopMatLoad(left[at], tile, a + row * a_pitch + at * kMatrixK / 8, a_pitch, kRowMajor);
    [[unroll]] for (int j = 0; j < divide_up(n / kMatrixN, kUnitsN); ++j) {
      const int column = (j * kUnitsN + (kUnitsN > 1 ? udiv(int(gl_SubgroupID), kUnitsM) : 0)) * kMatrixN;
      if (n / kMatrixN % kUnitsN != 0 && column >= n) continue;
      MatrixC sums = MatrixC(0);
      [[unroll]] for (int at = 0; at < k / kMatrixK; ++at) {
        MatrixB right;
        if (is_transposed) {
          coopMatLoad(right, tile, kKeyStart + column * b_pitch + at * kMatrixK / 8, b_pitch, kColumnMajor);
        } else {
          coopMatLoad(right, tile, kKeyStart + at * kMatrixK * b_pitch + column / 8, b_pitch, kRowMajor);
        }
        sums = coopMatMulAdd(left[at], right, sums);
      }
      coopMatStore(sums, tile, result + row * result_pitch + column / 4, result_pitch, kRowMajor);
    }
  }
#else
  // An invocation computes a quad of columns in four rows, which are `spacing` apart.
  const int spacing = kQueries / 4;
  for (int block = THREAD; block < spacing * n / 4; block += kThreads) {
    const int row = umod(block, spacing);
    const int quad = udiv(block, spacing);
    mat4 sums = mat4(0);
    for (int at = 0; at < k / 4; ++at) {
      mat4 right;
      [[unroll]] for (int i = 0; i < 4; ++i)
        right[i] = floats_at(kKeyStart +
                             (is_transposed ? (4 * quad + i) * b_pitch + at : (4 * at + i) * b_pitch + quad));
      [[unroll]] for (int i = 0; i < 4; ++i) {
        const vec4 left = floats_at(a + (row + i * spacing) * a_pitch + at);
        sums[i] += is_transposed ? left * right : right * left;
      }
    }
    [[unroll]] for (int i = 0; i < 4; ++i)
      tile[result + (row + i * spacing) * result_pitch + quad] = floatBitsToUint(sums[i]);
  }
#endif
}

vec4 scores[kLaneQuads];

/// Starts the scores as the sum of the biases, which is minus infinity past the last key.
void load_biases(int query, int first_key, bool skips_mask) {
  const int first = first_key + 4 * LANE * kLaneQuads;
  [[unroll]] for (int j = 0; j < kLaneQuads; ++j)
    scores[j] = vec4(0);
  [[unroll]] for (int i = 0; i < kBiasCount; ++i) {
    if (i == kBiasCount - 1 && skips_mask) continue;
    const Matrices bias = p.biases[i];
    const int start = offset_of(bias, query, 0);
    [[unroll]] for (int j = 0; j < kLaneQuads; ++j) {
      const int key = kHasRaggedKeys ? min(first + 4 * j, (p.key_count - 1) & ~3) : first + 4 * j;
      scores[j] += load4(bias.batch.data, start + key * bias.column_stride, bias.column_stride,
                         kHasRaggedKeys ? p.key_count - key : 4, bias_access[i]);
    }
  }
  if (!kHasRaggedKeys || first_key + kKeys <= p.key_count) return;
  [[unroll]] for (int j = 0; j < kLaneQuads; ++j)
    scores[j] = mix(vec4(-INFINITY), scores[j], first_of_four(p.key_count - first - 4 * j));
}

/// Returns the sum or the maximum of the lanes' values. It has one barrier, and needs another before its next
/// call.
float across_lanes(float value, bool is_max) {
  lane_values[THREAD] = value;
  barrier();
  value = is_max ? -INFINITY : 0;
  [[unroll]] for (int lane = 0; lane < kLanes; ++lane) {
    const float other = lane_values[QUERY * kLanes + lane];
    value = is_max ? max(value, other) : value + other;
  }
  return value;
}

const int kQueryLoads = (kQueries * kKeyVectors + kThreads - 1) / kThreads;
const int kKeyLoads = (kKeys * kKeyVectors + kThreads - 1) / kThreads;
const int kValueLoads = (kKeys * kValueVectors + kThreads - 1) / kThreads;
uvec4 keys[kKeyLoads];
uvec4 values[kValueLoads];

/// Loads a block of keys and their values into registers, all at once.
void fetch_keys(int first) {
  [[unroll]] for (int i = 0; i < kKeyLoads; ++i)
    keys[i] =
        load_item(p.keys, first, i * kThreads + THREAD, p.key_count, kKeyVectors, p.key_channels, kKeyAccess);
  [[unroll]] for (int i = 0; i < kValueLoads; ++i)
    values[i] = load_item(p.values, first, i * kThreads + THREAD, p.key_count, kValueVectors,
                          p.value_channels, kValueAccess);
}

void main() {
  const int blocks = divide_up(p.query_count, kQueries);
  const int first_query = GROUP % blocks * kQueries;
  const int query = min(first_query + QUERY, p.query_count - 1);
  batch = position_of(GROUP / blocks, p.batch);
  const bool skips_mask =
      p.mask_flags.data != 0 && load_float(p.mask_flags.data, offset_of(batch, p.mask_flags), kFloat32) == 0;
  uvec4 queries[kQueryLoads];
  [[unroll]] for (int i = 0; i < kQueryLoads; ++i)
    queries[i] = load_item(p.queries, first_query, i * kThreads + THREAD, p.query_count, kKeyVectors,
                           p.key_channels, kQueryAccess);
  fetch_keys(0);
  [[unroll]] for (int i = 0; i < kQueryLoads; ++i)
    store_item(0, i * kThreads + THREAD, kQueries, kKeyVectors, queries[i]);

  vec4 results[kResultQuads];
  [[unroll]] for (int i = 0; i < kResultQuads; ++i)
    results[i] = vec4(0);
  // The maximum starts finite, so that a block whose keys are all masked gives zeros and no NaN.
  float highest = uintBitsToFloat(0xFF7FFFFFu);
  vec4 totals = vec4(0);
  for (int first_key = 0; first_key < p.key_count; first_key += kKeys) {
    load_biases(query, first_key, skips_mask);
    [[unroll]] for (int i = 0; i < kKeyLoads; ++i)
      store_item(kKeyStart, i * kThreads + THREAD, kKeys, kKeyVectors, keys[i]);
    barrier();
    multiply(0, kKeyPitch, kKeyPitch, kKeys, kKeyChannels, true, kScoreStart);
    barrier();
    [[unroll]] for (int i = 0; i < kValueLoads; ++i)
      store_item(kKeyStart, i * kThreads + THREAD, kKeys, kValueVectors, values[i]);

    vec4 peaks = vec4(highest);
    [[unroll]] for (int i = 0; i < kLaneQuads; ++i) {
      scores[i] += p.scale * floats_at(kScoreStart + QUERY * kScorePitch + LANE * kLaneQuads + i);
      peaks = max(peaks, scores[i]);
    }
    const float peak = across_lanes(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)), true);
    const float decay = exp(highest - peak);
    highest = peak;
    totals *= decay;
    [[unroll]] for (int i = 0; i < kLaneQuads * 4 / kVectorElements; ++i) {
      Operands weights;
      [[unroll]] for (int j = 0; j < kVectorElements / 4; ++j) {
        weights.quads[j] = exp(scores[i * (kVectorElements / 4) + j] - peak);
        totals += weights.quads[j];
      }
      tile[kScoreStart + QUERY * kWeightPitch + LANE * kLaneQuads * 4 / kVectorElements + i] =
          pack_small_operands(weights);
    }
    if (first_key + kKeys < p.key_count) fetch_keys(first_key + kKeys);
    barrier();
    multiply(kScoreStart, kWeightPitch, kValuePitch, kValueChannels, kKeys, false, kResultStart);
    barrier();
    [[unroll]] for (int i = 0; i < kResultQuads; ++i)
      results[i] = results[i] * decay + floats_at(kResultStart + QUERY * kResultPitch +
                                                  min(i * kLanes + LANE, kValueChannels / 4 - 1));
  }

  const float total = across_lanes(totals.x + totals.y + totals.z + totals.w, false);
  if (first_query + QUERY < p.query_count) {
    const Matrices view = p.result.values;
    const int start = offset_of(view, row_of(p.result, query), 0);
    [[unroll]] for (int i = 0; i < kResultQuads; ++i) {
      const int channel = 4 * (i * kLanes + LANE);
      const vec4 quad = total > 0 ? results[i] / total : vec4(p.zeroes_nan != 0 ? 0 : NOT_A_NUMBER);
      if (channel < p.value_channels)
        store4(view.batch.data, start + channel * view.column_stride, view.column_stride,
               p.value_channels - channel, kResultAccess, quad);
    }
  }
  report_overflow();
}
