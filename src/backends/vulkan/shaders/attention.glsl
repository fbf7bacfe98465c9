// What the two shaders for attention over tokens share: their parameters, and the loading of blocks of
// tokens.
#include "tile.glsl"
#include "tokens.glsl"

PARAMETERS(Attention);
CONSTANT(30, kQueries);
CONSTANT(31, kKeys);
/// The channels of the keys and of the values, rounded up to whole quads or matrices.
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
FLAG(42, kIsCosine);
/// Whether the last block of keys is partly empty.
FLAG(44, kHasRaggedKeys);
int bias_access[kMaxBiases] = int[](kBiasAccess0, kBiasAccess1, kBiasAccess2);

const int kKeyVectors = kKeyChannels / kVectorElements;
const int kValueVectors = kValueChannels / kVectorElements;
const int kKeyPitch = kKeyVectors | 1;
const int kValuePitch = kValueVectors | 1;

int first_query;
bool skips_mask;

/// Fetches the `item`th vector of a block of tokens.
FetchedVector fetch_item(Tokens tokens, int first, int item, int token_count, int vectors, int channels,
                         int access) {
  return fetch_vector(tokens, first + udiv(item, vectors), token_count, umod(item, vectors), channels,
                      access);
}

void store_item(int start, int item, int rows, int vectors, uvec4 vector) {
  if (rows * vectors % kThreads == 0 || item < rows * vectors)
    tile[start + udiv(item, vectors) * (vectors | 1) + umod(item, vectors)] = vector;
}

const int kQueryLoads = (kQueries * kKeyVectors + kThreads - 1) / kThreads;
const int kKeyLoads = (kKeys * kKeyVectors + kThreads - 1) / kThreads;
const int kValueLoads = (kKeys * kValueVectors + kThreads - 1) / kThreads;
FetchedVector keys[kKeyLoads];
FetchedVector values[kValueLoads];

/// Loads a block of keys and their values into registers, all at once.
void fetch_keys(int first) {
  [[unroll]] for (int i = 0; i < kKeyLoads; ++i)
    keys[i] = fetch_item(p.keys, first, i * kThreads + THREAD, p.key_count, kKeyVectors, p.key_channels,
                         kKeyAccess);
  [[unroll]] for (int i = 0; i < kValueLoads; ++i)
    values[i] = fetch_item(p.values, first, i * kThreads + THREAD, p.key_count, kValueVectors,
                           p.value_channels, kValueAccess);
}

void store_keys(int start) {
  [[unroll]] for (int i = 0; i < kKeyLoads; ++i)
    store_item(start, i * kThreads + THREAD, kKeys, kKeyVectors, masked(keys[i]));
}

void store_values(int start) {
  [[unroll]] for (int i = 0; i < kValueLoads; ++i)
    store_item(start, i * kThreads + THREAD, kKeys, kValueVectors, masked(values[i]));
}

uvec4 scaled(uvec4 vector, float factor) {
  Operands operands = unpack_operands(vector);
  [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i)
    operands.quads[i] *= factor;
  return pack_operands(operands);
}

/// Scales the queries or keys that the workgroup has stored to the L2 norm `norm`.
void l2_normalize(int start, int rows, float norm) {
  barrier();
  for (int row = THREAD; row < rows; row += kThreads) {
    float squares = 0;
    [[unroll]] for (int i = 0; i < kKeyVectors; ++i) {
      const Operands operands = unpack_operands(tile[start + row * kKeyPitch + i]);
      [[unroll]] for (int j = 0; j < kVectorElements / 4; ++j)
        squares += dot(operands.quads[j], operands.quads[j]);
    }
    const float factor = squares > 0 ? norm / max(sqrt(squares), p.min_length) : 0;
    [[unroll]] for (int i = 0; i < kKeyVectors; ++i)
      tile[start + row * kKeyPitch + i] = scaled(tile[start + row * kKeyPitch + i], factor);
  }
}

/// Stores the workgroup's queries at the start of `tile`, already scaled, and fetches the first keys.
void begin_attention() {
  const int blocks = divide_up(p.query_count, kQueries);
  first_query = GROUP % blocks * kQueries;
  batch = position_of(GROUP / blocks, p.batch);
  skips_mask =
      p.mask_flags.data != 0 && load_float(p.mask_flags.data, offset_of(batch, p.mask_flags), kFloat32) == 0;
  FetchedVector queries[kQueryLoads];
  [[unroll]] for (int i = 0; i < kQueryLoads; ++i)
    queries[i] = fetch_item(p.queries, first_query, i * kThreads + THREAD, p.query_count, kKeyVectors,
                            p.key_channels, kQueryAccess);
  fetch_keys(0);
  [[unroll]] for (int i = 0; i < kQueryLoads; ++i)
    store_item(0, i * kThreads + THREAD, kQueries, kKeyVectors,
               kIsCosine ? masked(queries[i]) : scaled(masked(queries[i]), p.scale));
  if (kIsCosine)
    l2_normalize(0, kQueries,
                 p.scale * load_float(p.temperature.data, offset_of(batch, p.temperature), kFloat32));
}

/// Returns four elements of a bias. Past the last key they are arbitrary.
vec4 load_bias(int index, int query, int key) {
  const Matrices bias = p.biases[index];
  if (kHasRaggedKeys) key = min(key, (p.key_count - 1) & ~3);
  return load4(bias.batch.data, offset_of(bias, min(query, p.query_count - 1), key), bias.column_stride,
               kHasRaggedKeys ? p.key_count - key : 4, bias_access[index]);
}

/// A running maximum starts at this finite number, so that a block whose keys are all masked gives zeros and
/// no NaN.
#define LOWEST uintBitsToFloat(0xFF7FFFFFu)
