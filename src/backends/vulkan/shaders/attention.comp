#version 460
// Fused attention with an online softmax (FlashAttention). A workgroup takes a block of queries through all
// blocks of keys. Both GEMMs go from shared memory to shared memory, since a cooperative matrix does not say
// which invocation holds which row.
#include "common.glsl"
#include "tile.glsl"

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
int bias_access[kMaxBiases] = int[](kBiasAccess0, kBiasAccess1, kBiasAccess2);

// Shared memory holds the queries, then the keys or the values, the probabilities, a GEMM's results, and a
// vector for each invocation.
const int kKeyPitch = kKeyChannels / kVectorElements | 1;
const int kValuePitch = kValueChannels / kVectorElements | 1;
const int kWeightPitch = kKeys / kVectorElements | 1;
const int kResultPitch = (kKeys > kValueChannels ? kKeys : kValueChannels) / 4 | 1;
const int kKeyStart = kQueries * kKeyPitch;
const int kWeightStart = kKeyStart + kKeys * (kKeyPitch > kValuePitch ? kKeyPitch : kValuePitch);
const int kResultStart = kWeightStart + kQueries * kWeightPitch;
const int kLaneStart = kResultStart + kQueries * kResultPitch;

// Each query has several lanes. A lane takes a run of keys, and every `kLanes`th quad of the result.
const int kLanes = kThreads / kQueries;
const int kLaneQuads = kKeys / 4 / kLanes;
const int kResultQuads = (kValueChannels / 4 + kLanes - 1) / kLanes;
#define QUERY (udiv(THREAD, kLanes))
#define LANE (umod(THREAD, kLanes))

Position batch;

/// Returns the row of the view that holds a token. It is negative for a token of zeros.
int row_of(Tokens tokens, int token) {
  if (tokens.indices.batch.data == 0) return token;
  return int(InWord(element(tokens.indices.batch.data,
                            offset_of(batch, tokens.indices.batch) + token * tokens.indices.row_stride, 4))
                 .v);
}

void load_tokens(Tokens tokens, int first, int rows, int token_count, int vectors, int channels, int access,
                 int start) {
  const Matrices view = tokens.values;
  for (int item = THREAD; item < rows * vectors; item += kThreads) {
    const int token = first + udiv(item, vectors);
    const int row = token < token_count ? row_of(tokens, token) : -1;
    const int channel = umod(item, vectors) * kVectorElements;
    const int offset = offset_of(batch, view.batch) + row * view.row_stride + channel * view.column_stride;
    tile[start + udiv(item, vectors) * (vectors | 1) + umod(item, vectors)] = pack_operands(
        load_operands(view.batch.data, offset, view.column_stride, row < 0 ? 0 : channels - channel, access));
  }
}

/// Multiplies the kQueries x k matrix at `a` by the k x n matrix at `kKeyStart`, or by the transpose of an n
/// x k one.
void multiply(int a, int a_pitch, int b_pitch, int n, int k, bool is_transposed) {
#ifdef MATRICES
  const int fragments_n = udiv(n, kMatrixN);
  for (int fragment = int(gl_SubgroupID); fragment < kQueries / kMatrixM * fragments_n;
       fragment += int(gl_NumSubgroups)) {
    const int row = udiv(fragment, fragments_n) * kMatrixM;
    const int column = umod(fragment, fragments_n) * kMatrixN;
    MatrixC sums = MatrixC(0);
    for (int at = 0; at < k; at += kMatrixK) {
      MatrixA left;
      MatrixB right;
      coopMatLoad(left, tile, a + row * a_pitch + at / 8, a_pitch, kRowMajor);
      if (is_transposed) {
        coopMatLoad(right, tile, kKeyStart + column * b_pitch + at / 8, b_pitch, kColumnMajor);
      } else {
        coopMatLoad(right, tile, kKeyStart + at * b_pitch + column / 8, b_pitch, kRowMajor);
      }
      sums = coopMatMulAdd(left, right, sums);
    }
    coopMatStore(sums, tile, kResultStart + row * kResultPitch + column / 4, kResultPitch, kRowMajor);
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
      tile[kResultStart + (row + i * spacing) * kResultPitch + quad] = floatBitsToUint(sums[i]);
  }
#endif
}

/// Returns the scaled and biased scores of four keys. Those past the last key are minus infinity.
vec4 scores_of(int query, int first_key, int quad, bool skips_mask) {
  const int key = first_key + 4 * quad;
  if (key >= p.key_count) return vec4(-INFINITY);
  vec4 scores = p.scale * floats_at(kResultStart + QUERY * kResultPitch + quad);
  [[unroll]] for (int i = 0; i < kBiasCount; ++i) {
    if (i == kBiasCount - 1 && skips_mask) continue;
    const Matrices bias = p.biases[i];
    scores += load4(bias.batch.data,
                    offset_of(batch, bias.batch) + query * bias.row_stride + key * bias.column_stride,
                    bias.column_stride, p.key_count - key, bias_access[i]);
  }
  return mix(vec4(-INFINITY), scores, first_of_four(p.key_count - key));
}

/// Returns the sum or the maximum of the lanes' values. It has one barrier, and needs another before its next
/// call.
float across_lanes(float value, bool is_max) {
  tile[kLaneStart + THREAD] = uvec4(floatBitsToUint(value));
  barrier();
  value = is_max ? -INFINITY : 0;
  [[unroll]] for (int lane = 0; lane < kLanes; ++lane) {
    const float other = floats_at(kLaneStart + QUERY * kLanes + lane).x;
    value = is_max ? max(value, other) : value + other;
  }
  return value;
}

void main() {
  const int blocks = divide_up(p.query_count, kQueries);
  const int first_query = GROUP % blocks * kQueries;
  const int query = min(first_query + QUERY, p.query_count - 1);
  batch = position_of(GROUP / blocks, p.batch);
  const bool skips_mask =
      p.mask_flags.data != 0 && load_float(p.mask_flags.data, offset_of(batch, p.mask_flags), kFloat32) == 0;
  load_tokens(p.queries, first_query, kQueries, p.query_count, kKeyChannels / kVectorElements, p.key_channels,
              kQueryAccess, 0);

  vec4 results[kResultQuads];
  [[unroll]] for (int i = 0; i < kResultQuads; ++i)
    results[i] = vec4(0);
  // The maximum starts finite, so that a block whose keys are all masked gives zeros and no NaN.
  float highest = uintBitsToFloat(0xFF7FFFFFu);
  vec4 totals = vec4(0);
  for (int first_key = 0; first_key < p.key_count; first_key += kKeys) {
    load_tokens(p.keys, first_key, kKeys, p.key_count, kKeyChannels / kVectorElements, p.key_channels,
                kKeyAccess, kKeyStart);
    barrier();
    multiply(0, kKeyPitch, kKeyPitch, kKeys, kKeyChannels, true);
    barrier();
    load_tokens(p.values, first_key, kKeys, p.key_count, kValueChannels / kVectorElements, p.value_channels,
                kValueAccess, kKeyStart);

    vec4 scores[kLaneQuads];
    vec4 peaks = vec4(highest);
    [[unroll]] for (int i = 0; i < kLaneQuads; ++i) {
      scores[i] = scores_of(query, first_key, LANE * kLaneQuads + i, skips_mask);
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
      tile[kWeightStart + QUERY * kWeightPitch + LANE * kLaneQuads * 4 / kVectorElements + i] =
          pack_operands(weights);
    }
    barrier();
    multiply(kWeightStart, kWeightPitch, kValuePitch, kValueChannels, kKeys, false);
    barrier();
    [[unroll]] for (int i = 0; i < kResultQuads; ++i)
      results[i] = results[i] * decay + floats_at(kResultStart + QUERY * kResultPitch +
                                                  min(i * kLanes + LANE, kValueChannels / 4 - 1));
  }

  const float total = across_lanes(totals.x + totals.y + totals.z + totals.w, false);
  if (first_query + QUERY < p.query_count) {
    const Matrices view = p.result.values;
    const int start = offset_of(batch, view.batch) + row_of(p.result, query) * view.row_stride;
    [[unroll]] for (int i = 0; i < kResultQuads; ++i) {
      const int channel = 4 * (i * kLanes + LANE);
      const vec4 values = total > 0 ? results[i] / total : vec4(p.zeroes_nan != 0 ? 0 : NOT_A_NUMBER);
      if (channel < p.value_channels)
        store4(view.batch.data, start + channel * view.column_stride, view.column_stride,
               p.value_channels - channel, kResultAccess, values);
    }
  }
  report_overflow();
}
