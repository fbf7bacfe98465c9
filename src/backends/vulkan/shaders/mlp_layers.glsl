// The two layers of a back-to-back GEMM, with cooperative matrices or in packed fp16. The hidden layer is cut
// into steps of `kHiddenStep` channels, of which a unit holds two, in its slots 0 and 1. Weights come
// straight from the cache, so the units never wait for each other.
#include "conv_tile.glsl"
#include "conv_axes.glsl"
#include "conv_patch.glsl"
#include "fragments.glsl"

/// With a gate, each step is followed by the one that multiplies it.
FLAG(80, kHasHiddenGate);
CONSTANT(81, kHiddenGateActivation);
/// The number of slots whose activations are kept at once.
CONSTANT(82, kActiveSlots);

/// Takes the chunk of inputs that is in shared memory.
void load_inputs();
/// Takes the layer norm's factors, once they are in `pixel_scales`.
void load_scales();
/// Starts the sums of a step in a slot.
void begin_hidden(int slot, int step);
/// Adds the products of the inputs, which are the `chunk`th of `chunks`.
void multiply_inputs(int slot, int step, int chunk, int chunks);
void finish_hidden(int slot, int step);
/// Turns a slot's sums into operands. A gate takes its factors from slot 1.
void activate(int slot);
/// Adds the products of a slot's operands to the results of the tile `n_tile`.
void multiply_hidden(int slot, int step);
/// Looks for overflows. Call it before an epilogue.
void finish_layers();

vec4 activated(vec4 values, vec4 factors) {
  [[unroll]] for (int i = 0; i < kNumberCount; ++i)
    slots[kInputCount + i] = vec4(p.numbers[i]);
  slots[0] = kHasHiddenGate ? apply(kHiddenGateActivation, values, values, values) * factors : values;
  return evaluate_hidden();
}

void write_band(int first) { spill_sums(first, kBandPixels, kResultPitch); }

#ifdef MATRICES
#include "fragment_order.glsl"

FLAG(79, kHasFragmentOrder);

const int kMatrixVectors = kMatrixK / 8;
const int kInputFragments = kChunkVectors / kMatrixVectors;
const int kStepColumns = kHiddenStep / kMatrixN;
const int kStepDepth = kHiddenStep / kMatrixK;
// An accumulator becomes an operand only through shared memory.
const int kHiddenPitch = kActiveSlots * kHiddenStep / 8 | 1;
const int kHiddenStart = kTileVectors - kM * kHiddenPitch;

MatrixA inputs[kFragmentsM][kInputFragments];
MatrixC scales[kFragmentsM];
MatrixC hidden_sums[2][kFragmentsM][kStepColumns];

/// Both layers' weights are whole matrices, by their place along N and then along K.
MatrixB weights_at(Address data, int index) {
  if (kHasFragmentOrder) return matrix_of(InWord4(element(own_fragment(data), index, kMatrixBytes)).v);
  MatrixB weights;
  coopMatLoad(weights, InVectors(element(data, index, kMatrixBytes)).v, 0, kMatrixVectors, kColumnMajor);
  return weights;
}

MatrixC bias_at(int column) {
  MatrixC bias;
  coopMatLoad(bias, InVectors(element(p.hidden_bias, column, 4 * kMatrixN)).v, 0, 0, kRowMajor);
  return bias;
}

int hidden_offset(int slot, int fragment, int channel) {
  return kHiddenStart + fragment_m(0) * kHiddenPitch +
         (fragment * kMatrixM * kHiddenPitch + (slot * kHiddenStep + channel) / 8);
}

void load_inputs() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int k = 0; k < kInputFragments; ++k)
      coopMatLoad(inputs[i][k], tile, fragment_m(i) * kColumnPitch + k * kMatrixVectors, kColumnPitch,
                  kRowMajor);
  }
}

void load_scales() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
    coopMatLoad(scales[i], pixel_scales, fragment_m(i), 0, kColumnMajor);
}

void begin_hidden(int slot, int step) {
  [[unroll]] for (int j = 0; j < kStepColumns; ++j) {
    MatrixC start = MatrixC(0);
    if (!kHasLayerNorm) start = bias_at(step * kStepColumns + j);
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      hidden_sums[slot][i][j] = start;
  }
}

void multiply_inputs(int slot, int step, int chunk, int chunks) {
  [[unroll]] for (int j = 0; j < kStepColumns; ++j) {
    [[unroll]] for (int k = 0; k < kInputFragments; ++k) {
      const MatrixB weights =
          weights_at(p.hidden_weights, ((step * kStepColumns + j) * chunks + chunk) * kInputFragments + k);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        hidden_sums[slot][i][j] = coopMatMulAdd(inputs[i][k], weights, hidden_sums[slot][i][j]);
    }
  }
}

void finish_hidden(int slot, int step) {
  if (!kHasLayerNorm) return;
  [[unroll]] for (int j = 0; j < kStepColumns; ++j) {
    const MatrixC bias = bias_at(step * kStepColumns + j);
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      hidden_sums[slot][i][j] = hidden_sums[slot][i][j] * scales[i] + bias;
  }
}

/// A hidden value that overflows leaves infinity or NaN in the results, which the epilogue could hide.
float largest_hidden = 0;

MatrixH activated(MatrixC values, MatrixC factors) {
  [[unroll]] for (int i = 0; i < values.length(); ++i) {
    values[i] = activated(vec4(values[i]), vec4(factors[i])).x;
    largest_hidden = max(largest_hidden, abs(values[i]));
  }
  return MatrixH(values);
}

void activate(int slot) {
  synchronize_subgroup();
  [[unroll]] for (int j = 0; j < kStepColumns; ++j) {
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatStore(activated(hidden_sums[slot][i][j], hidden_sums[kHasHiddenGate ? 1 : slot][i][j]), tile,
                   hidden_offset(slot, i, j * kMatrixN), kHiddenPitch, kRowMajor);
  }
  synchronize_subgroup();
}

void multiply_hidden(int slot, int step) {
  [[unroll]] for (int k = 0; k < kStepDepth; ++k) {
    MatrixA hidden[kFragmentsM];
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatLoad(hidden[i], tile, hidden_offset(slot, i, k * kMatrixK), kHiddenPitch, kRowMajor);
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
      const MatrixB weights =
          weights_at(p.weights, ((n_tile * kFragmentsN + j) * p.stages + step) * kStepDepth + k);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        sums[i][j] = coopMatMulAdd(hidden[i], weights, sums[i][j]);
    }
  }
}

void finish_layers() { watch_halves(pack_halves(vec4(largest_hidden)), true); }

#else
// An invocation has all channels of its pixels, so all invocations read the same weights. Those are
// [column, K].

const int kStepQuads = kHiddenStep / 4;
const int kStepVectors = kHiddenStep / 8;

uvec4 inputs[kFragmentsM][kChunkVectors];
float scales[kFragmentsM];
vec4 hidden_sums[2][kFragmentsM][kStepQuads];
uvec4 hidden[kActiveSlots][kFragmentsM][kStepVectors];

/// Adds the products of two vectors to a pair of fp16 sums.
uint add_products(uvec4 a, uvec4 b, uint pair) {
  [[unroll]] for (int k = 0; k < 4; ++k)
    pair = packFloat2x16(fma(unpackFloat2x16(a[k]), unpackFloat2x16(b[k]), unpackFloat2x16(pair)));
  return pair;
}

float total_of(uint pair) { return float(unpackFloat2x16(pair).x + unpackFloat2x16(pair).y); }

void load_inputs() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int k = 0; k < kChunkVectors; ++k)
      inputs[i][k] = tile[fragment_m(i) * kColumnPitch + k];
  }
}

void load_scales() {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
    scales[i] = pixel_scales[fragment_m(i)];
}

void begin_hidden(int slot, int step) {
  [[unroll]] for (int i = 0; i < kFragmentsM * kStepQuads; ++i)
    hidden_sums[slot][i / kStepQuads][i % kStepQuads] = vec4(0);
}

void multiply_inputs(int slot, int step, int chunk, int chunks) {
  [[unroll]] for (int j = 0; j < kHiddenStep; ++j) {
    const Address first =
        element(p.hidden_weights, (step * kHiddenStep + j) * chunks + chunk, 16 * kChunkVectors);
    uint pairs[kFragmentsM];
    [[unroll]] for (int k = 0; k < kChunkVectors; ++k) {
      const uvec4 weights = InWord4(first + 16 * k).v;
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        pairs[i] = add_products(inputs[i][k], weights, k == 0 ? 0 : pairs[i]);
    }
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      hidden_sums[slot][i][j / 4][j % 4] += total_of(pairs[i]);
  }
}

/// A partial sum that overflows leaves infinity or NaN here, which the activation could hide.
vec4 hidden_total = vec4(0);

void finish_hidden(int slot, int step) {
  [[unroll]] for (int j = 0; j < kStepQuads; ++j) {
    const vec4 bias = InFloat4(element(p.hidden_bias, step * kStepQuads + j, 16)).v;
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
      hidden_total += hidden_sums[slot][i][j];
      hidden_sums[slot][i][j] = hidden_sums[slot][i][j] * (kHasLayerNorm ? scales[i] : 1) + bias;
    }
  }
}

void activate(int slot) {
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int j = 0; j < kStepQuads; ++j) {
      const uvec2 words =
          pack_halves(activated(hidden_sums[slot][i][j], hidden_sums[kHasHiddenGate ? 1 : slot][i][j]));
      hidden[slot][i][j / 2][j % 2 * 2] = words.x;
      hidden[slot][i][j / 2][j % 2 * 2 + 1] = words.y;
    }
  }
}

void multiply_hidden(int slot, int step) {
  [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
    const Address first = element(p.weights, (n_tile * kN + j) * p.stages + step, 16 * kStepVectors);
    uint pairs[kFragmentsM];
    [[unroll]] for (int k = 0; k < kStepVectors; ++k) {
      const uvec4 weights = InWord4(first + 16 * k).v;
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        pairs[i] = add_products(hidden[slot][i][k], weights, k == 0 ? 0 : pairs[i]);
    }
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      sums[i][j / 4][j % 4] += total_of(pairs[i]);
  }
}

void finish_layers() {
  watch_total(hidden_total);
  finish_sums();
}
#endif
