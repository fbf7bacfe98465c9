#version 460
// Channel attention in three passes: the Gram matrices of queries and keys with split-K over the tokens,
// their softmax, and its product with the values. A head has too few channels for more than a few operations
// on each value, so all of it is float32 in registers.
#include "common.glsl"
#include "tokens.glsl"

PARAMETERS(ChannelAttention);
CONSTANT(10, kPass);
/// The number of quads that a head's channels fill.
CONSTANT(11, kHeadQuads);
CONSTANT(12, kQueryAccess);
CONSTANT(13, kKeyAccess);
CONSTANT(14, kValueAccess);
CONSTANT(15, kResultAccess);
CONSTANT(16, kTemperatureType);
CONSTANT(17, kPaddingChannels);

const int kChannels = 4 * kHeadQuads;
// The sums of a matrix are rows of `kHeadQuads` quads: one for each channel of the queries, and then the
// squared norms of the queries and of the keys.
const int kQueryNorms = kChannels;
const int kKeyNorms = kChannels + 1;
const int kSumRows = kChannels + 2;

/// Loads four channels of a token. They are zeros past the last channel, and if the token does not `exist`.
vec4 load_quad(Tokens tokens, int token, bool exists, int quad, int access) {
  const int row = row_of(tokens, min(token, p.token_count - 1));
  const int count = p.channels - 4 * quad;
  const vec4 values = load4(tokens.values.batch.data, offset_of(tokens.values, max(row, 0), 4 * quad),
                            tokens.values.column_stride, count, access);
  return mix(vec4(0), values, first_of_four(exists && row >= 0 ? count : 0));
}

Address quad_at(Address data, int row, int quad) { return element(data, row * kHeadQuads + quad, 16); }

/// An invocation sums 4 x 4 entries of a Gram matrix over one split of the tokens.
void sum_gram_block() {
  const int key_quad = umod(ITEM, kHeadQuads);
  const int query_quad = umod(udiv(ITEM, kHeadQuads), kHeadQuads);
  const int part = udiv(ITEM, kHeadQuads * kHeadQuads);
  int split = part;
  batch = position_of(take_digit(split, p.matrices), p.batch);

  mat4 sums = mat4(0);
  vec4 query_squares = vec4(0);
  vec4 key_squares = vec4(0);
  const int end = min((split + 1) * p.split_tokens, p.token_count);
  [[dont_unroll]] for (int first = split * p.split_tokens; first < end; first += kTokensInFlight) {
    [[unroll]] for (int i = 0; i < kTokensInFlight; ++i) {
      const vec4 query = load_quad(p.queries, first + i, first + i < end, query_quad, kQueryAccess);
      const vec4 key = load_quad(p.keys, first + i, first + i < end, key_quad, kKeyAccess);
      [[unroll]] for (int row = 0; row < 4; ++row)
        sums[row] += query[row] * key;
      query_squares += query * query;
      key_squares += key * key;
    }
  }
  [[unroll]] for (int row = 0; row < 4; ++row)
    OutFloat4(quad_at(p.partial_sums, part * kSumRows + 4 * query_quad + row, key_quad)).v = sums[row];
  if (key_quad != query_quad) return;
  OutFloat4(quad_at(p.partial_sums, part * kSumRows + kQueryNorms, key_quad)).v = query_squares;
  OutFloat4(quad_at(p.partial_sums, part * kSumRows + kKeyNorms, key_quad)).v = key_squares;
}

/// An invocation turns one row of a Gram matrix into probabilities.
void take_softmax() {
  const int row = umod(ITEM, kChannels);
  const int first = udiv(ITEM, kChannels) * kSumRows;
  batch = position_of(udiv(ITEM, kChannels), p.batch);
  const float temperature = load_float(p.temperature.data, offset_of(batch, p.temperature), kTemperatureType);
  const float query_length =
      max(sqrt(load_float(p.sums, (first + kQueryNorms) * kChannels + row, kFloat32)), p.min_length);

  vec4 scores[kHeadQuads];
  vec4 peaks = vec4(-INFINITY);
  [[unroll]] for (int quad = 0; quad < kHeadQuads; ++quad) {
    const vec4 key_lengths = max(sqrt(InFloat4(quad_at(p.sums, first + kKeyNorms, quad)).v), p.min_length);
    const vec4 cosines = InFloat4(quad_at(p.sums, first + row, quad)).v / query_length / key_lengths;
    const bvec4 exist = first_of_four(p.channels - kPaddingChannels - 4 * quad);
    scores[quad] = mix(vec4(-INFINITY), cosines * temperature, exist);
    peaks = max(peaks, scores[quad]);
  }
  const float peak = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
  float total = 0;
  [[unroll]] for (int quad = 0; quad < kHeadQuads; ++quad) {
    scores[quad] = exp(scores[quad] - peak);
    total += dot(scores[quad], vec4(1));
  }
  [[unroll]] for (int quad = 0; quad < kHeadQuads; ++quad)
    OutFloat4(quad_at(p.probabilities, ITEM, quad)).v = scores[quad] / total;
}

/// An invocation computes four channels of a few tokens, which share their loads of the probabilities.
void multiply_values() {
  const int own_quad = umod(ITEM, kHeadQuads);
  int run = udiv(ITEM, kHeadQuads);
  const int matrix = take_digit(run, p.matrices);
  const int first = run * kTokensInFlight;
  batch = position_of(matrix, p.batch);

  vec4 results[kTokensInFlight];
  [[unroll]] for (int i = 0; i < kTokensInFlight; ++i)
    results[i] = vec4(0);
  [[unroll]] for (int quad = 0; quad < kHeadQuads; ++quad) {
    mat4 probabilities;
    [[unroll]] for (int row = 0; row < 4; ++row)
      probabilities[row] =
          InFloat4(quad_at(p.probabilities, matrix * kChannels + 4 * own_quad + row, quad)).v;
    [[unroll]] for (int i = 0; i < kTokensInFlight; ++i)
      results[i] += load_quad(p.values, first + i, true, quad, kValueAccess) * probabilities;
  }
  const Matrices view = p.result.values;
  [[unroll]] for (int i = 0; i < kTokensInFlight; ++i) {
    if (first + i < p.token_count)
      store4(view.batch.data, offset_of(view, row_of(p.result, first + i), 4 * own_quad), view.column_stride,
             p.channels - 4 * own_quad, kResultAccess, results[i]);
  }
  report_overflow();
}

void main() {
  if (ITEM >= p.items) return;
  if (kPass == kGramPass) sum_gram_block();
  if (kPass == kSoftmaxPass) take_softmax();
  if (kPass == kValuePass) multiply_values();
}
