#version 460
// A convolution as an implicit GEMM. K is cut into stages, each of which is a chunk of channels under a
// window of taps. A stage loads the patch of input pixels under the tile once, and every tap of its window
// reads that patch at another offset, so the prologue runs once for each value and not once for each tap.
// The weights go through shared memory too, unless they are streamed.
#include "common.glsl"
#include "conv_tile.glsl"
#include "conv_axes.glsl"
#include "conv_patch.glsl"

// These say what is fetched into registers for the next stage while this one is multiplied.
FLAG(67, kPrefetchesPatch);
FLAG(68, kPrefetchesWeights);
FLAG(69, kSplitsK);
/// With one stage there is no loop, so the patch can be fetched into the accumulators' registers.
FLAG(79, kHasOneStage);
/// The distance between the packed weights of two columns, in vectors. It is `kBPitch` or a power of two, so
/// that each load's place in shared memory is a constant away from the invocation's first.
CONSTANT(76, kWeightPitch);

const int kStageVectors = kWindowRows * kWindowColumns * kChunkVectors;
const int kBPitch = kStageVectors | 1;
const int kBStart = kTileVectors - kN * kBPitch;
#include "mma.glsl"
#include "weight_stream.glsl"

int a_row(int m) { return patch_offset(place_in_tile(m) * ivec2(kColumnStep, kRowStep)); }

ivec2 operand_starts(int vector) {
  const int tap = udiv(vector, kChunkVectors);
  const ivec2 place =
      ivec2(umod(tap, kWindowColumns) * kColumnDilation, udiv(tap, kWindowColumns) * kRowDilation);
  return ivec2(patch_offset(place) + umod(vector, kChunkVectors), kBStart + vector);
}

const int kWeightVectors = kN * kWeightPitch;
const int kWeightLoads = (kWeightVectors + kThreads - 1) / kThreads;
uvec4 fetched_weights[kWeightLoads];

bool is_weight(int load) {
  return (load + 1) * kThreads <= kWeightVectors || load * kThreads + THREAD < kWeightVectors;
}

int weight_offset(int index) {
  return kWeightPitch == kBPitch ? index : udiv(index, kWeightPitch) * kBPitch + umod(index, kWeightPitch);
}

void fetch_weights(int stage) {
  const Address first =
      element(p.weights, n_tile * p.stages + stage, 16 * kWeightVectors) + 16 * uint(THREAD);
  [[unroll]] for (int i = 0; i < kWeightLoads; ++i)
    fetched_weights[i] = InWord4(is_weight(i) ? first + 16 * i * kThreads : p.weights).v;
}

void commit_weights() {
  [[unroll]] for (int i = 0; i < kWeightLoads; ++i) {
    if (is_weight(i))
      tile[kBStart + weight_offset(THREAD) + weight_offset(i * kThreads)] = fetched_weights[i];
  }
}

void fetch(int stage, bool is_ahead) {
  if (!kStreams && kPrefetchesWeights == is_ahead) fetch_weights(stage);
  if (kPrefetchesPatch == is_ahead) fetch_patch(stage);
}

void write_band(int first) { spill_sums(first, kBandPixels, kResultPitch); }

void store_partial_sums() {
  [[dont_unroll]] for (int first = 0; first < kM; first += kBandPixels) {
    barrier();
    write_band(first);
    barrier();
    for (int item = THREAD; item < kBandPixels * kN / 4; item += kThreads) {
      const uvec4 quad = tile[udiv(item, kN / 4) * kResultPitch + umod(item, kN / 4)];
      OutWord4(element(p.partial_sums, (GROUP * kM + first) * (kN / 4) + item, 16)).v = quad;
    }
  }
  report_overflow();
}

/// Where registers are plentiful, the main loop hides the latency of the epilogue's first loads.
const bool kBeginsEarly = kM * kN <= 64 * kThreads;

void main() {
  int index = GROUP;
  // Every split has a stage. A loop that might run no time would make compilers copy the accumulators.
  const int split = kSplitsK ? take_digit(index, p.splits) : 0;
  int stage = kSplitsK ? udiv(split * p.stages, p.splits.value) : 0;
  const int end_stage = kSplitsK ? udiv((split + 1) * p.stages, p.splits.value) : kHasOneStage ? 1 : p.stages;
  locate_tile(index);
  begin_patches();

  fetch(stage, true);
  if (kStreams) begin_stream(stage);
  if (!kSplitsK && kBeginsEarly) begin_epilogue();
  clear_sums();
  do {
    fetch(stage, false);
    if (!kHasOneStage) barrier();
    if (kPrefetchesPatch) commit_patch();
    if (!kStreams) commit_weights();
    if (!kPrefetchesPatch) commit_patch();
    barrier();
    if (++stage < end_stage) fetch(stage, true);
    if (kStreams) {
      multiply_streamed_stage();
    } else {
      multiply_stage();
    }
  } while (stage < end_stage);
  finish_sums();

  if (kSplitsK) {
    store_partial_sums();
    return;
  }
  if (!kBeginsEarly) begin_epilogue();
  if (kHasLayerNorm) finish_layer_norm();
  run_epilogue();
}
