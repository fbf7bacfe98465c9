#version 460
// Fused attention with an online softmax (FlashAttention), in float32. A workgroup takes a block of queries
// through all blocks of keys. Both GEMMs go from shared memory to shared memory.
#include "common.glsl"
#include "attention.glsl"

// Shared memory holds the queries, then the keys or the values, and then the scores. The probabilities and
// their product with the values take the place of the scores.
const int kScorePitch = kKeys / 4 | 1;
const int kResultPitch = kValueChannels / 4 | 1;
const int kKeyStart = kQueries * kKeyPitch;
const int kScoreStart = kKeyStart + kKeys * (kKeyPitch > kValuePitch ? kKeyPitch : kValuePitch);
const int kResultStart = kScoreStart + kQueries * kScorePitch;
shared float lane_values[kThreads];

// Each query has several lanes. A lane takes a run of keys, and every `kLanes`th quad of the result.
const int kLanes = kThreads / kQueries;
const int kLaneQuads = kKeys / 4 / kLanes;
const int kResultQuads = (kValueChannels / 4 + kLanes - 1) / kLanes;
#define QUERY (udiv(THREAD, kLanes))
#define LANE (umod(THREAD, kLanes))

/// Multiplies the kQueries x k matrix at `a` by the k x n matrix at `kKeyStart`, or by the transpose of an n
/// x k one. The product goes to `result`.
void multiply(int a, int a_pitch, int b_pitch, int n, int k, bool is_transposed, int result) {
  const int result_pitch = n / 4 | 1;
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
}

vec4 scores[kLaneQuads];

/// Starts the scores as the sum of the biases, which is minus infinity past the last key.
void load_biases(int first_key) {
  const int first = first_key + 4 * LANE * kLaneQuads;
  [[unroll]] for (int j = 0; j < kLaneQuads; ++j)
    scores[j] = vec4(0);
  [[unroll]] for (int i = 0; i < kBiasCount; ++i) {
    if (i == kBiasCount - 1 && skips_mask) continue;
    [[unroll]] for (int j = 0; j < kLaneQuads; ++j)
      scores[j] += load_bias(i, first_query + QUERY, first + 4 * j);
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

void main() {
  begin_attention();
  vec4 results[kResultQuads];
  [[unroll]] for (int i = 0; i < kResultQuads; ++i)
    results[i] = vec4(0);
  float highest = LOWEST;
  vec4 totals = vec4(0);
  for (int first_key = 0; first_key < p.key_count; first_key += kKeys) {
    load_biases(first_key);
    store_keys(kKeyStart);
    if (kIsCosine) l2_normalize(kKeyStart, kKeys, 1);
    barrier();
    multiply(0, kKeyPitch, kKeyPitch, kKeys, kKeyChannels, true, kScoreStart);
    barrier();
    store_values(kKeyStart);

    vec4 peaks = vec4(highest);
    [[unroll]] for (int i = 0; i < kLaneQuads; ++i) {
      scores[i] += floats_at(kScoreStart + QUERY * kScorePitch + LANE * kLaneQuads + i);
      peaks = max(peaks, scores[i]);
    }
    const float peak = across_lanes(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)), true);
    const float decay = exp(highest - peak);
    highest = peak;
    totals *= decay;
    [[unroll]] for (int i = 0; i < kLaneQuads; ++i) {
      const vec4 weights = exp(scores[i] - peak);
      totals += weights;
      tile[kScoreStart + QUERY * kScorePitch + LANE * kLaneQuads + i] = floatBitsToUint(weights);
    }
    if (first_key + kKeys < p.key_count) fetch_keys(first_key + kKeys);
    barrier();
    multiply(kScoreStart, kScorePitch, kValuePitch, kValueChannels, kKeys, false, kResultStart);
    barrier();
    [[unroll]] for (int i = 0; i < kResultQuads; ++i)
      results[i] = results[i] * decay + floats_at(kResultStart + QUERY * kResultPitch +
                                                  min(i * kLanes + LANE, kValueChannels / 4 - 1));
  }

  const float total = across_lanes(totals.x + totals.y + totals.z + totals.w, false);
  if (first_query + QUERY < p.query_count) {
    const Matrices view = p.result.values;
    const int start = offset_of(view, row_of(p.result, first_query + QUERY), 0);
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
