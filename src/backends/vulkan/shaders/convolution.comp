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

// Along an axis with a window of one tap, the patch holds only the pixels that the stride selects.
const int kRowStep = kWindowRows > 1 ? kRowStride : 1;
const int kColumnStep = kWindowColumns > 1 ? kColumnStride : 1;
const int kPatchRows = (kTileRows - 1) * kRowStep + (kWindowRows - 1) * kRowDilation + 1;
const int kPatchColumns = (kTileColumns - 1) * kColumnStep + (kWindowColumns - 1) * kColumnDilation + 1;
const int kPatchPixels = kPatchRows * kPatchColumns;
const int kAPitch = kChunkVectors | 1;

const int kWindowsAcross = kColumnTaps / kWindowColumns;
const int kWindows = kRowTaps / kWindowRows * kWindowsAcross;
const int kStageVectors = kWindowRows * kWindowColumns * kChunkVectors;
const int kBPitch = kStageVectors | 1;
const int kBStart = kPatchPixels * kAPitch;
#include "mma.glsl"

int a_row(int m) {
  return (udiv(m, kTileColumns) * kRowStep * kPatchColumns + umod(m, kTileColumns) * kColumnStep) * kAPitch;
}

ivec2 operand_starts(int vector) {
  const int tap = udiv(vector, kChunkVectors);
  const int pixel =
      udiv(tap, kWindowColumns) * kRowDilation * kPatchColumns + umod(tap, kWindowColumns) * kColumnDilation;
  return ivec2(pixel * kAPitch + umod(vector, kChunkVectors), kBStart + vector);
}

// An invocation loads one vector of the chunk, for every `kPatchLanes`th pixel of the patch.
const int kPatchLanes = kThreads / kChunkVectors;
const int kPatchLoads = (kPatchPixels + kPatchLanes - 1) / kPatchLanes;
const int kWeightLoads = (kN * kStageVectors + kThreads - 1) / kThreads;

uvec4 fetched_pixels[kPatchLoads];
uvec4 fetched_weights[kWeightLoads];
ivec3 origin;

/// What an invocation loads in one stage.
struct Share {
  Source source;
  int channel;
  int count;  ///< The number of the source's channels from `channel` on, which is not positive past the last
              ///< source.
  ivec2 corner;
};

Share share_of(int stage) {
  const int vector = udiv(stage, kWindows) * kChunkVectors + umod(THREAD, kChunkVectors);
  int index = 0;
  [[unroll]] for (int i = 1; i < kSourceCount; ++i)
    index += int(vector >= p.sources[i].first_vector);
  const Source source = p.sources[index];
  const int channel = (vector - source.first_vector) * kVectorElements;
  const int window = umod(stage, kWindows);
  const ivec2 tap =
      ivec2(umod(window, kWindowsAcross) * kWindowColumns, udiv(window, kWindowsAcross) * kWindowRows);
  const ivec2 corner = tile_corner.xy * ivec2(kColumnStride, kRowStride) + origin.xy +
                       tap * ivec2(kColumnDilation, kRowDilation);
  return Share(source, origin.z + channel, source.image.channels - channel, corner);
}

bool is_native(Share share) {
  return kHasNativeSource && (!kHasForeignSource || share.source.is_native != 0);
}

int patch_index(int load) { return load * kPatchLanes + udiv(THREAD, kChunkVectors); }

ivec3 patch_pixel(Share share, int index) {
  const ivec2 spacing = ivec2(kColumnStride / kColumnStep, kRowStride / kRowStep);
  return source_pixel(share.corner + ivec2(umod(index, kPatchColumns), udiv(index, kPatchColumns)) * spacing);
}

/// Starts the loads of a stage. They have no branches, so all are in flight at once.
void fetch(int stage) {
  const Address weights = element(p.weights, n_tile * p.stages + stage, kN * kStageVectors * 16);
  [[unroll]] for (int i = 0; i < kWeightLoads; ++i)
    fetched_weights[i] = InWord4(weights + 16 * uint(min(i * kThreads + THREAD, kN * kStageVectors - 1))).v;

  const Share share = share_of(stage);
  if (!is_native(share)) return;
  const int channel = kMasksChannels && share.count <= 0 ? 0 : share.channel;
  [[unroll]] for (int i = 0; i < kPatchLoads; ++i) {
    const int offset = offset_of(max(patch_pixel(share, patch_index(i)), 0), channel, share.source.image);
    fetched_pixels[i] = InWord4(element(share.source.image.data, offset, 16 / kVectorElements)).v;
  }
}

Prologue prologues[kVectorElements / 4];

uvec4 transformed(Operands operands, ivec3 pixel, int count) {
  vec2 moments = vec2(0, 1);
  if (kHasLayerNorm)
    moments = InFloat2(element(p.pixel_moments,
                               (pixel.z * p.source_rows + pixel.y) * p.source_columns + pixel.x, 8))
                  .v;
  [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i) {
    if (kHasLayerNorm) operands.quads[i] = (operands.quads[i] - moments.x) * moments.y;
    if (kHasPrologue) operands.quads[i] = apply_prologue(prologues[i], operands.quads[i]);
    if (kMasksChannels || kHasForeignSource)
      operands.quads[i] = mix(vec4(0), operands.quads[i], first_of_four(count - 4 * i));
  }
  return pack_operands(operands);
}

/// Returns the bits of a vector's first `count` elements.
uvec4 channel_mask(int count) {
  const ivec4 bits =
      clamp(min(count, kVectorElements) * (128 / kVectorElements) - ivec4(0, 32, 64, 96), 0, 32);
  return mix((uvec4(1) << uvec4(bits & 31)) - 1, uvec4(~0u), equal(bits, ivec4(32)));
}

/// Returns whether `index` of the `load`th round is below `count`. Only the last round needs a comparison at
/// run time.
bool is_within(int load, int lanes, int index, int count) {
  return (load + 1) * lanes <= count || index < count;
}

/// Writes a fetched stage to shared memory. A foreign source, of another type or layout, is loaded only now.
void commit(int stage) {
  [[unroll]] for (int i = 0; i < kWeightLoads; ++i) {
    const int index = i * kThreads + THREAD;
    if (is_within(i, kThreads, index, kN * kStageVectors))
      tile[kBStart + b_row(udiv(index, kStageVectors)) + umod(index, kStageVectors)] = fetched_weights[i];
  }

  const Share share = share_of(stage);
  const int start = umod(THREAD, kChunkVectors);
  if (kHasPrologue) {
    [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i)
      prologues[i] = prologue_of(share.source, share.channel + 4 * i, share.count - 4 * i);
  }
  if (is_native(share)) {
    [[unroll]] for (int i = 0; i < kPatchLoads; ++i) {
      const ivec3 pixel = patch_pixel(share, patch_index(i));
      uvec4 vector = fetched_pixels[i];
      if (kHasPrologue || kHasLayerNorm) {
        vector = transformed(unpack_operands(vector), max(pixel, 0), share.count);
      } else if (kMasksChannels) {
        vector &= channel_mask(share.count);
      }
      if (is_within(i, kPatchLanes, patch_index(i), kPatchPixels))
        tile[patch_index(i) * kAPitch + start] = is_padding(pixel) ? uvec4(0) : vector;
    }
  } else if (kHasForeignSource) {
    const Image image = share.source.image;
    [[dont_unroll]] for (int index = patch_index(0); index < kPatchPixels; index += kPatchLanes) {
      const ivec3 pixel = patch_pixel(share, index);
      uvec4 vector = uvec4(0);
      if (!is_padding(pixel) && share.count > 0) {
        const int offset = offset_of(pixel, share.channel, image);
        vector = transformed(
            load_operands(image.data, offset, image.channel_stride, share.count, share.source.access), pixel,
            share.count);
      }
      tile[index * kAPitch + start] = vector;
    }
  }
}

void store_partial_sums(int first) {
  for (int item = THREAD; item < kBandPixels * kN / 4; item += kThreads) {
    const uvec4 quad = tile[udiv(item, kN / 4) * kResultPitch + umod(item, kN / 4)];
    OutWord4(element(p.partial_sums, (GROUP * kM + first) * (kN / 4) + item, 16)).v = quad;
  }
}

void main() {
  int index = GROUP;
  const int first_stage = kSplitsK ? take_digit(index, p.splits) * p.split_stages : 0;
  const int end_stage = min(first_stage + p.split_stages, p.stages);
  locate_tile(index);
  origin = source_origin();

  clear_sums();
  if (kPrefetches && first_stage < end_stage) fetch(first_stage);
  for (int stage = first_stage; stage < end_stage; ++stage) {
    if (!kPrefetches) fetch(stage);
    barrier();
    commit(stage);
    barrier();
    if (kPrefetches && stage + 1 < end_stage) fetch(stage + 1);
    multiply_stage();
  }
  finish_sums();

  if (!kSplitsK) begin_epilogue();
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
