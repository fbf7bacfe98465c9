#version 460
// Two pointwise layers as a back-to-back GEMM. A subgroup keeps the inputs of its pixels in matrices, and
// goes through the hidden layer in steps of `kHiddenStep` channels, each of which it activates and multiplies
// into the results at once. The activation takes longer than the weights' loads, so those come straight from
// the cache, and the subgroups never wait for each other.
#include "common.glsl"
#include "conv_tile.glsl"
#include "conv_axes.glsl"
#include "conv_patch.glsl"
#include "fragments.glsl"

/// With a gate, a step's activated channels are followed by those that multiply them.
FLAG(80, kHasHiddenGate);
CONSTANT(81, kHiddenGateActivation);

layout(buffer_reference, scalar, buffer_reference_align = 16) restrict readonly buffer InVectors {
  uvec4 v[];
};
#define MatrixH coopmat<float16_t, gl_ScopeSubgroup, kMatrixM, kMatrixN, gl_MatrixUseAccumulator>

const int kStepVectors = kMatrixK / 8;
const int kInputFragments = kChunkVectors / kStepVectors;
const int kHalves = kHasHiddenGate ? 2 : 1;
// An accumulator becomes an operand only through shared memory.
const int kHiddenPitch = kHiddenStep / 8 | 1;
const int kHiddenStart = kTileVectors - kM * kHiddenPitch;

MatrixA inputs[kFragmentsM][kInputFragments];
MatrixC scales[kFragmentsM];

/// Both layers' weights are whole matrices, by their place along N and then along K.
MatrixB weights_at(Address data, int index) {
  MatrixB weights;
  coopMatLoad(weights, InVectors(element(data, index, 2 * kMatrixN * kMatrixK)).v, 0, kStepVectors,
              kColumnMajor);
  return weights;
}

/// Returns the biased results of the first layer's `column`th matrix along N.
void multiply_inputs(int column, out MatrixC results[kFragmentsM]) {
  MatrixC bias;
  coopMatLoad(bias, InVectors(element(p.hidden_bias, column, 4 * kMatrixN)).v, 0, 0, kRowMajor);
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    results[i] = bias;
    if (kHasLayerNorm) results[i] = MatrixC(0);
  }
  [[unroll]] for (int k = 0; k < kInputFragments; ++k) {
    const MatrixB weights = weights_at(p.hidden_weights, column * kInputFragments + k);
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      results[i] = coopMatMulAdd(inputs[i][k], weights, results[i]);
  }
  if (!kHasLayerNorm) return;
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
    results[i] = results[i] * scales[i] + bias;
}

/// A hidden value that overflows leaves infinity or NaN in the results, which the epilogue could hide.
float largest_hidden = 0;

MatrixH activated(MatrixC values, MatrixC factors) {
  [[unroll]] for (int i = 0; i < values.length(); ++i) {
    slots[0] = vec4(values[i]);
    if (kHasHiddenGate) slots[0] = apply(kHiddenGateActivation, slots[0], slots[0], slots[0]) * factors[i];
    values[i] = evaluate_hidden().x;
    largest_hidden = max(largest_hidden, abs(values[i]));
  }
  return MatrixH(values);
}

void write_hidden(int step) {
  const int columns = kHiddenStep / kMatrixN;
  [[unroll]] for (int j = 0; j < columns; ++j) {
    MatrixC values[kFragmentsM];
    MatrixC factors[kFragmentsM];
    multiply_inputs(step * kHalves * columns + j, values);
    if (kHasHiddenGate) multiply_inputs((2 * step + 1) * columns + j, factors);
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatStore(
          activated(values[i], factors[i]), tile,
          kHiddenStart + fragment_m(0) * kHiddenPitch + (i * kMatrixM * kHiddenPitch + j * kMatrixN / 8),
          kHiddenPitch, kRowMajor);
  }
}

void multiply_hidden(int step) {
  const int depth = kHiddenStep / kMatrixK;
  [[unroll]] for (int k = 0; k < depth; ++k) {
    MatrixA hidden[kFragmentsM];
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatLoad(
          hidden[i], tile,
          kHiddenStart + fragment_m(0) * kHiddenPitch + (i * kMatrixM * kHiddenPitch + k * kStepVectors),
          kHiddenPitch, kRowMajor);
    [[unroll]] for (int j = 0; j < kFragmentsN; ++j) {
      const MatrixB weights = weights_at(p.weights, (j * p.stages + step) * depth + k);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
        sums[i][j] = coopMatMulAdd(hidden[i], weights, sums[i][j]);
    }
  }
}

void synchronize_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

void write_band(int first) { spill_sums(first, kBandPixels, kResultPitch); }

void main() {
  locate_tile(GROUP);
  begin_patches();
  fetch_patch(0);
  begin_epilogue();
  commit_patch();
  barrier();
  [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
    [[unroll]] for (int k = 0; k < kInputFragments; ++k)
      coopMatLoad(inputs[i][k], tile, fragment_m(i) * kColumnPitch + k * kStepVectors, kColumnPitch,
                  kRowMajor);
  }
  if (kHasLayerNorm) {
    finish_layer_norm();
    barrier();
    [[unroll]] for (int i = 0; i < kFragmentsM; ++i)
      coopMatLoad(scales[i], pixel_scales, fragment_m(i), 0, kColumnMajor);
  }

  [[unroll]] for (int i = 0; i < kNumberCount; ++i)
    slots[kInputCount + i] = vec4(p.numbers[i]);
  clear_sums();
  int step = 0;
  do {
    write_hidden(step);
    synchronize_subgroup();
    multiply_hidden(step);
    synchronize_subgroup();
  } while (++step < p.stages);
  watch_halves(pack_halves(vec4(largest_hidden)), true);
  run_epilogue();
}
