#version 460
// Channel attention in three passes: the Gram matrices of queries and keys with split-K over the tokens,
// their softmax, and its product with the values. Without MATRICES, all of it is float32 in registers.
#include "common.glsl"
#include "tile.glsl"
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

Address quad_at(Address data, int row, int quad) { return element(data, row * kHeadQuads + quad, 16); }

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

#ifdef MATRICES
// A workgroup has stages of `kStageTokens` tokens in shared memory, with one row for each.
CONSTANT(18, kStageTokens);
CONSTANT(19, kSubgroups);
/// The number of neighbouring invocations that load a token. It is a power of two, so that each keeps its
/// vector.
CONSTANT(30, kTokenLanes);

const int kVectors = kChannels / 8;
const int kPitch = kVectors | 1;
const int kSecondStart = kStageTokens * kPitch;
const int kTokenStep = kThreads / kTokenLanes;
const int kLoads = kStageTokens / kTokenStep;
const int kFragmentsN = kChannels / kMatrixN;

#define VECTOR umod(THREAD, kTokenLanes)
int own_token(int load) { return udiv(THREAD, kTokenLanes) + load * kTokenStep; }

void fetch_stage(Tokens tokens, int first, int end, int access, out FetchedVector vectors[kLoads]) {
  [[unroll]] for (int i = 0; i < kLoads; ++i)
    vectors[i] = fetch_vector(tokens, first + own_token(i), end, VECTOR, p.channels, access);
}

void store_stage(int start, FetchedVector vectors[kLoads]) {
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    if (VECTOR < kVectors) tile[start + own_token(i) * kPitch + VECTOR] = masked(vectors[i]);
  }
}

void add_squares(FetchedVector vectors[kLoads], inout vec4 squares[2]) {
  [[unroll]] for (int i = 0; i < 2 * kLoads; ++i) {
    const vec4 quad = unpack_operands(masked(vectors[i / 2])).quads[i % 2];
    squares[i % 2] += quad * quad;
  }
}

/// Adds up the invocations' squares into a row of sums.
void store_norms(vec4 squares[2], int row) {
  barrier();
  tile[2 * THREAD] = floatBitsToUint(squares[0]);
  tile[2 * THREAD + 1] = floatBitsToUint(squares[1]);
  barrier();
  if (THREAD >= kHeadQuads) return;
  vec4 sum = vec4(0);
  for (int i = 0; i < kTokenStep; ++i) sum += floats_at(2 * kTokenLanes * i + THREAD);
  OutFloat4(quad_at(p.partial_sums, GROUP * kSumRows + row, THREAD)).v = sum;
}

// The subgroups take turns at the matrices of the Gram matrix. Spare ones repeat the last.
const int kGramFragments = kChannels / kMatrixM * kFragmentsN;
const int kTurns = (kGramFragments + kSubgroups - 1) / kSubgroups;
int gram_fragment(int turn) { return turn * kSubgroups + int(gl_SubgroupID); }
ivec2 gram_corner(int turn) {
  const int fragment = min(gram_fragment(turn), kGramFragments - 1);
  return ivec2(umod(fragment, kFragmentsN) * kMatrixN, udiv(fragment, kFragmentsN) * kMatrixM);
}

/// A workgroup sums a Gram matrix over one split of the tokens.
void sum_gram_block() {
  int split = GROUP;
  batch = position_of(take_digit(split, p.matrices), p.batch);
  int first = split * p.split_tokens;
  const int end = min(first + p.split_tokens, p.token_count);
  FetchedVector queries[kLoads], keys[kLoads];
  fetch_stage(p.queries, first, end, kQueryAccess, queries);
  fetch_stage(p.keys, first, end, kKeyAccess, keys);
  vec4 query_squares[2] = vec4[](vec4(0), vec4(0));
  vec4 key_squares[2] = query_squares;
  MatrixC sums[kTurns];
  [[unroll]] for (int turn = 0; turn < kTurns; ++turn)
    sums[turn] = MatrixC(0);
  do {
    add_squares(queries, query_squares);
    add_squares(keys, key_squares);
    barrier();
    store_stage(0, queries);
    store_stage(kSecondStart, keys);
    barrier();
    first += kStageTokens;
    if (first < end) {
      fetch_stage(p.queries, first, end, kQueryAccess, queries);
      fetch_stage(p.keys, first, end, kKeyAccess, keys);
    }
    // AMD's compiler would start all loads of an unrolled loop at once, and spill.
    [[dont_unroll]] for (int token = 0; token < kStageTokens; token += kMatrixK) {
      [[unroll]] for (int turn = 0; turn < kTurns; ++turn) {
        const ivec2 corner = gram_corner(turn);
        MatrixA left;
        MatrixB right;
        coopMatLoad(left, tile, token * kPitch + corner.y / 8, kPitch, kColumnMajor);
        coopMatLoad(right, tile, kSecondStart + token * kPitch + corner.x / 8, kPitch, kRowMajor);
        sums[turn] = coopMatMulAdd(left, right, sums[turn]);
      }
    }
  } while (first < end);
  [[unroll]] for (int turn = 0; turn < kTurns; ++turn) {
    const ivec2 corner = gram_corner(turn);
    if (gram_fragment(turn) < kGramFragments)
      coopMatStore(sums[turn],
                   OutVectors(quad_at(p.partial_sums, GROUP * kSumRows + corner.y, corner.x / 4)).v, 0,
                   kHeadQuads, kRowMajor);
  }
  store_norms(query_squares, kQueryNorms);
  store_norms(key_squares, kKeyNorms);
  report_overflow();
}

/// A workgroup computes one stage of tokens, whose results replace their values in shared memory.
void multiply_values() {
  int stage = GROUP;
  const int matrix = take_digit(stage, p.matrices);
  const int first = stage * kStageTokens;
  batch = position_of(matrix, p.batch);
  FetchedVector values[kLoads];
  fetch_stage(p.values, first, p.token_count, kValueAccess, values);
  for (int item = THREAD; item < kChannels * kVectors; item += kThreads) {
    const Address quads = quad_at(p.probabilities, matrix * kChannels, 2 * item);
    tile[kSecondStart + udiv(item, kVectors) * kPitch + umod(item, kVectors)] =
        uvec4(pack_halves(InFloat4(quads).v), pack_halves(InFloat4(quads + 16).v));
  }
  store_stage(0, values);
  barrier();
  for (int token = int(gl_SubgroupID) * kMatrixM; token < kStageTokens; token += kSubgroups * kMatrixM) {
    MatrixA left[kChannels / kMatrixK];
    [[unroll]] for (int k = 0; k < kChannels / kMatrixK; ++k)
      coopMatLoad(left[k], tile, token * kPitch + k * kMatrixK / 8, kPitch, kRowMajor);
    synchronize_subgroup();
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
      MatrixC sums = MatrixC(0);
      [[unroll]] for (int k = 0; k < kChannels / kMatrixK; ++k) {
        MatrixB right;
        coopMatLoad(right, tile, kSecondStart + j * kMatrixN * kPitch + k * kMatrixK / 8, kPitch,
                    kColumnMajor);
        sums = coopMatMulAdd(left[k], right, sums);
      }
      coopMatStore(MatrixH(sums), tile, token * kPitch + j * kMatrixN / 8, kPitch, kRowMajor);
    }
  }
  barrier();
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    if (first + own_token(i) < p.token_count && 8 * VECTOR < p.channels)
      store_vector(p.result, first + own_token(i), 8 * VECTOR, p.channels, kResultAccess,
                   tile[own_token(i) * kPitch + VECTOR]);
  }
  report_overflow();
}

#else
/// Loads four channels of a token. They are zeros past the last channel, and if the token does not `exist`.
vec4 load_quad(Tokens tokens, int token, bool exists, int quad, int access) {
  const int row = row_of(tokens, min(token, p.token_count - 1));
  const int count = p.channels - 4 * quad;
  const vec4 values = load4(tokens.values.batch.data, offset_of(tokens.values, max(row, 0), 4 * quad),
                            tokens.values.column_stride, count, access);
  return mix(vec4(0), values, first_of_four(exists && row >= 0 ? count : 0));
}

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
#endif

void main() {
  if (ITEM >= p.items) return;
  if (kPass == kGramPass) sum_gram_block();
  if (kPass == kSoftmaxPass) take_softmax();
  if (kPass == kValuePass) multiply_values();
}
