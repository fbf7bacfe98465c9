#version 460
// A convolution as an implicit GEMM. K is cut into stages, each of which is a chunk of channels under a
// window of taps. A stage loads the patch of input pixels under the tile once, and every tap of its window
// reads that patch at another offset, so the prologue runs once for each value and not once for each tap.
#include "common.glsl"
#include "conv_tile.glsl"
#include "conv_axes.glsl"

CONSTANT(60, kWindowRows);
CONSTANT(61, kWindowColumns);
/// The number of vectors along the channels in a chunk, which is a power of two.
CONSTANT(62, kChunkVectors);
CONSTANT(63, kSourceCount);
FLAG(64, kHasNativeSource);
FLAG(65, kHasForeignSource);
/// Whether a native source ends inside a vector, or before the last chunk does.
FLAG(66, kMasksChannels);
FLAG(67, kHasLayerNorm);
/// Whether the next stage is fetched into registers while this one is multiplied.
FLAG(68, kPrefetches);
FLAG(69, kSplitsK);
/// The distances in shared memory between the patch's rows and between its columns, in vectors.
CONSTANT(70, kRowPitch);
CONSTANT(71, kColumnPitch);
/// Whether a pixel of the result may read padding.
FLAG(72, kMayPad);

// Along an axis with a window of one tap, the patch holds only the pixels that the stride selects.
const int kRowStep = kWindowRows > 1 ? kRowStride : 1;
const int kColumnStep = kWindowColumns > 1 ? kColumnStride : 1;
const int kPatchRows = (kTileRows - 1) * kRowStep + (kWindowRows - 1) * kRowDilation + 1;
const int kPatchColumns = (kTileColumns - 1) * kColumnStep + (kWindowColumns - 1) * kColumnDilation + 1;
const int kPatchPixels = kPatchRows * kPatchColumns;

const int kWindowsAcross = kColumnTaps / kWindowColumns;
const int kWindows = kRowTaps / kWindowRows * kWindowsAcross;
const int kStageVectors = kWindowRows * kWindowColumns * kChunkVectors;
const int kBPitch = kStageVectors | 1;
const int kBStart = kTileVectors - kN * kBPitch;
#include "mma.glsl"

int patch_offset(int row, int column) { return row * kRowPitch + column * kColumnPitch; }

int a_row(int m) {
  return patch_offset(udiv(m, kTileColumns) * kRowStep, umod(m, kTileColumns) * kColumnStep);
}

ivec2 operand_starts(int vector) {
  const int tap = udiv(vector, kChunkVectors);
  const int pixel =
      patch_offset(udiv(tap, kWindowColumns) * kRowDilation, umod(tap, kWindowColumns) * kColumnDilation);
  return ivec2(pixel + umod(vector, kChunkVectors), kBStart + vector);
}

// An invocation loads one vector of the chunk, for every `kPatchLanes`th pixel of the patch.
const int kPatchLanes = kThreads / kChunkVectors;
const int kPatchLoads = (kPatchPixels + kPatchLanes - 1) / kPatchLanes;
const int kWeightLoads = (kN * kStageVectors + kThreads - 1) / kThreads;

ivec3 origin;

// These say where an invocation reads. They last for as long as the stages keep their source and their
// window, since finding them takes more instructions than a stage's multiplications.
int source_index = -1;
ivec2 corner;
int pixel_offsets[kPatchLoads];
uint padding_bits;
vec2 pixel_moments[kPatchLoads];
#define SOURCE p.sources[kSourceCount > 1 ? source_index : 0]

// These hold the fetched stage.
uvec4 fetched_pixels[kPatchLoads];
uvec4 fetched_weights[kWeightLoads];
Prologue prologues[kVectorElements / 4];
int channel;
int channels_left;  ///< The number of the source's channels from `channel` on. Past the last source it is not
                    ///< positive.

bool is_native() { return kHasNativeSource && (!kHasForeignSource || SOURCE.is_native != 0); }

/// Returns whether `index` of the `load`th round is below `count`. Only the last round needs a comparison at
/// run time.
bool is_within(int load, int lanes, int index, int count) {
  return (load + 1) * lanes <= count || index < count;
}

int patch_index(int load) { return load * kPatchLanes + udiv(THREAD, kChunkVectors); }

ivec3 patch_pixel(int index) {
  const ivec2 spacing = ivec2(kColumnStride / kColumnStep, kRowStride / kRowStep);
  return source_pixel(corner + ivec2(umod(index, kPatchColumns), udiv(index, kPatchColumns)) * spacing);
}

int patch_slot(int index) {
  return patch_offset(udiv(index, kPatchColumns), umod(index, kPatchColumns)) + umod(THREAD, kChunkVectors);
}

vec2 moments_of(ivec3 pixel) {
  if (!kHasLayerNorm) return vec2(0, 1);
  return InFloat2(
             element(p.pixel_moments, (pixel.z * p.source_rows + pixel.y) * p.source_columns + pixel.x, 8))
      .v;
}

void locate_patch(int window) {
  const ivec2 tap =
      ivec2(umod(window, kWindowsAcross) * kWindowColumns, udiv(window, kWindowsAcross) * kWindowRows);
  corner = tile_corner.xy * ivec2(kColumnStride, kRowStride) + origin.xy +
           tap * ivec2(kColumnDilation, kRowDilation);
  if (!kHasNativeSource) return;
  padding_bits = 0;
  [[unroll]] for (int i = 0; i < kPatchLoads; ++i) {
    const bool is_used = is_within(i, kPatchLanes, patch_index(i), kPatchPixels);
    const ivec3 pixel = patch_pixel(is_used ? patch_index(i) : kPatchPixels - 1);
    padding_bits |= is_padding(pixel) ? 1u << i : 0u;
    pixel_offsets[i] = offset_of(max(pixel, 0), 0, SOURCE.image);
    pixel_moments[i] = moments_of(max(pixel, 0));
  }
}

/// Starts the loads of a stage. They have no branches between them, so all are in flight at once.
void fetch(int stage) {
  const Address weights =
      element(p.weights, n_tile * p.stages + stage, kN * kStageVectors * 16) + 16 * uint(THREAD);
  [[unroll]] for (int i = 0; i < kWeightLoads; ++i) {
    const bool is_used = is_within(i, kThreads, i * kThreads + THREAD, kN * kStageVectors);
    fetched_weights[i] = InWord4(is_used ? weights + 16 * i * kThreads : p.weights).v;
  }

  const int vector = udiv(stage, kWindows) * kChunkVectors + umod(THREAD, kChunkVectors);
  int index = 0;
  [[unroll]] for (int i = 1; i < kSourceCount; ++i)
    index += int(vector >= p.sources[i].first_vector);
  if (kWindows > 1 || (kSourceCount > 1 && index != source_index)) {
    source_index = index;
    locate_patch(umod(stage, kWindows));
  }
  const int own_channel = (vector - SOURCE.first_vector) * kVectorElements;
  channel = origin.z + own_channel;
  channels_left = SOURCE.image.channels - own_channel;

  if (is_native()) {
    const Address first =
        element(SOURCE.image.data, kMasksChannels && channels_left <= 0 ? 0 : channel, 16 / kVectorElements);
    [[unroll]] for (int i = 0; i < kPatchLoads; ++i)
      fetched_pixels[i] = InWord4(element(first, pixel_offsets[i], 16 / kVectorElements)).v;
  }
  if (kHasPrologue) {
    [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i)
      prologues[i] = prologue_of(SOURCE, tile_corner.z, channel + 4 * i, channels_left - 4 * i);
  }
}

uvec4 transformed(Operands operands, vec2 moments) {
  [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i) {
    if (kHasLayerNorm) operands.quads[i] = (operands.quads[i] - moments.x) * moments.y;
    if (kHasPrologue) operands.quads[i] = apply_prologue(prologues[i], operands.quads[i]);
    if (kMasksChannels || kHasForeignSource)
      operands.quads[i] = mix(vec4(0), operands.quads[i], first_of_four(channels_left - 4 * i));
  }
  return pack_operands(operands);
}

/// Writes the fetched stage to shared memory. A foreign source, of another type or layout, is loaded only
/// now.
void commit() {
  [[unroll]] for (int i = 0; i < kWeightLoads; ++i) {
    const int index = i * kThreads + THREAD;
    if (is_within(i, kThreads, index, kN * kStageVectors))
      tile[kBStart + b_row(udiv(index, kStageVectors)) + umod(index, kStageVectors)] = fetched_weights[i];
  }

  if (is_native()) {
    [[unroll]] for (int i = 0; i < kPatchLoads; ++i) {
      uvec4 vector = fetched_pixels[i];
      if (kHasPrologue || kHasLayerNorm) {
        vector = transformed(unpack_operands(vector), pixel_moments[i]);
      } else if (kMasksChannels) {
        vector &= channel_mask(channels_left);
      }
      if (kMayPad && (padding_bits & 1u << i) != 0) vector = uvec4(0);
      if (is_within(i, kPatchLanes, patch_index(i), kPatchPixels)) tile[patch_slot(patch_index(i))] = vector;
    }
  } else if (kHasForeignSource) {
    const Image image = SOURCE.image;
    [[dont_unroll]] for (int index = patch_index(0); index < kPatchPixels; index += kPatchLanes) {
      const ivec3 pixel = patch_pixel(index);
      uvec4 vector = uvec4(0);
      if (!is_padding(pixel) && channels_left > 0) {
        const int offset = offset_of(pixel, channel, image);
        vector =
            transformed(load_operands(image.data, offset, image.channel_stride, channels_left, SOURCE.access),
                        moments_of(pixel));
      }
      tile[patch_slot(index)] = vector;
    }
  }
}

void store_partial_sums(int first) {
  for (int item = THREAD; item < kBandPixels * kN / 4; item += kThreads) {
    const uvec4 quad = tile[udiv(item, kN / 4) * kResultPitch + umod(item, kN / 4)];
    OutWord4(element(p.partial_sums, (GROUP * kM + first) * (kN / 4) + item, 16)).v = quad;
  }
}

/// Where registers are plentiful, the main loop hides the latency of the epilogue's first loads.
const bool kBeginsEarly = kM * kN <= 64 * kThreads;

void main() {
  int index = GROUP;
  // Every split has a stage. A loop that might run no time would make compilers copy the accumulators.
  const int split = kSplitsK ? take_digit(index, p.splits) : 0;
  int stage = kSplitsK ? udiv(split * p.stages, p.splits.value) : 0;
  const int end_stage = kSplitsK ? udiv((split + 1) * p.stages, p.splits.value) : p.stages;
  locate_tile(index);
  origin = source_origin();
  if (kWindows == 1 && kSourceCount == 1) locate_patch(0);

  if (kPrefetches) fetch(stage);
  if (!kSplitsK && kBeginsEarly) begin_epilogue();
  clear_sums();
  do {
    if (!kPrefetches) fetch(stage);
    barrier();
    commit();
    barrier();
    ++stage;
    if (kPrefetches && stage < end_stage) fetch(stage);
    multiply_stage();
  } while (stage < end_stage);
  finish_sums();

  if (!kSplitsK && !kBeginsEarly) begin_epilogue();
  [[dont_unroll]] for (int first = 0; first < kM; first += kBandPixels) {
    barrier();
    spill_sums(first, kBandPixels, kResultPitch);
    barrier();
    if (kSplitsK) {
      store_partial_sums(first);
    } else {
      finish_band(first);
    }
  }
  if (kSplitsK) {
    report_overflow();
  } else {
    end_epilogue();
  }
}
