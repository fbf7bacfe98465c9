// What the convolution shaders share: a workgroup's tile of the result, and the epilogue.
//
// The GEMM's M axis is a rectangle of pixels of one phase. Its N axis is the columns of `p.column_table`.
#include "expression.glsl"
#include "tile.glsl"
#include "moments.glsl"
#include "prologue.glsl"

PARAMETERS(Convolution);
CONSTANT(30, kTileRows);
CONSTANT(31, kTileColumns);
CONSTANT(32, kN);
/// The results pass through shared memory in bands of this many pixels.
CONSTANT(33, kBandPixels);
CONSTANT(34, kResultAccess);
/// The number of outputs whose operands an invocation loads before it stores any, to hide their latency.
CONSTANT(35, kBatchOutputs);
/// With a gate, each quad of columns is followed by the quad that multiplies it. The first is activated.
FLAG(36, kHasGate);
CONSTANT(37, kGateActivation);
FLAG(38, kPools);
FLAG(39, kHasNorm);
/// Whether several phases or groups make the N tiles read different inputs.
FLAG(40, kHasTileTable);
FLAG(41, kHasPhases);
/// A bit for each operand that is the same for all pixels of an image.
CONSTANT(42, kUniformOperands);
/// Whether every quad of columns has four channels or none.
FLAG(43, kHasWholeQuads);
CONSTANT(45, kResultPitch);
/// In the epilogue, an invocation keeps one of a pixel's items, and visits every `kLanes`th output.
CONSTANT(46, kLanes);
FLAG(47, kHasLayerNorm);
/// Whether the norm applies to an MLP's hidden layer, and not to the results.
FLAG(58, kHasHiddenLayer);

const int kM = kTileRows * kTileColumns;
const int kItemQuads = kHasGate ? 2 : 1;
const int kPixelItems = kN / 4 / kItemQuads;
/// The number of results that make one output.
const int kPoolTaps = kPools ? 4 : 1;

/// A layer norm's reciprocal standard deviation for each pixel of the tile.
shared float pixel_scales[kHasLayerNorm ? kM : 1];

int n_tile;
int pixel_tile;     ///< The index of the tile's rectangle in its image.
ivec3 tile_corner;  ///< The tile's first pixel, counted within its phase.

void locate_tile(int index) {
  n_tile = take_digit(index, p.n_tiles);
  const int across = take_digit(index, p.tiles_across);
  const int down = take_digit(index, p.tiles_down);
  pixel_tile = down * p.tiles_across.value + across;
  tile_corner = ivec3(across * kTileColumns, down * kTileRows, index);
}

/// Returns the column and the row origin of the tile's phase, and the first input channel of its group.
ivec3 source_origin() {
  return kHasTileTable ? InInt4(element(p.tile_table, n_tile, 16)).v.yxz
                       : ivec3(p.column_origin, p.row_origin, 0);
}

ivec2 place_in_tile(int m) { return ivec2(umod(m, kTileColumns), udiv(m, kTileColumns)); }

/// Returns the entry of `p.column_table` for one of the tile's quads. Other loads wait for it, so it is
/// computed where that is simple.
ivec4 column_info(int quad) {
  const int index = n_tile * (kN / 4) + quad;
  if (kHasTileTable || kHasPhases) return InInt4(element(p.column_table, index, 16)).v;
  const int channel = 4 * udiv(index, kItemQuads);
  return channel < p.result.channels ? ivec4(channel, min(p.result.channels - channel, 4), 0, 0) : ivec4(0);
}

// The epilogue. An invocation calls `begin_epilogue`, and then `run_epilogue`. All counts of pixels are
// powers of two, so the place of an output is the sum of those of its batch, its lane and a constant.
// Compilers then share the arithmetic of its rows and columns.

/// Writes the accumulators of `kBandPixels` pixels, from `first` on, as the float32 rows of `tile`.
void write_band(int first);

ivec4 own_columns;
vec4 own_bias[kItemQuads];
uvec4 fetched_operands[kBatchOutputs * kPoolTaps][kInputCount];

int own_count() { return kHasWholeQuads ? 4 : own_columns.y; }
bool is_uniform(int operand) { return (kUniformOperands >> operand & 1) != 0; }

uvec4 fetch_operand(int index, ivec3 pixel) {
  return fetch4(p.operands[index].data, offset_of(pixel, own_columns.x, p.operands[index]),
                p.operands[index].channel_stride, max(own_count(), 1), input_access[index + 1]);
}

void begin_epilogue() {
  const int quad = umod(THREAD, kPixelItems) * kItemQuads;
  own_columns = column_info(quad);
  [[unroll]] for (int i = 0; i < kItemQuads; ++i)
    own_bias[i] = InFloat4(element(p.bias, n_tile * (kN / 4) + quad + i, 16)).v;
  [[unroll]] for (int i = 1; i < kInputCount; ++i) {
    if (is_uniform(i - 1))
      slots[i] = decode4(fetch_operand(i - 1, ivec3(0, 0, tile_corner.z)), input_access[i]);
  }
}

/// Returns the row along M of an output, or of the top left of the 2 x 2 results that it pools.
int m_of_output(int index) {
  return kPools ? udiv(index, kTileColumns / 2) * 2 * kTileColumns + umod(index, kTileColumns / 2) * 2
                : index;
}

int lane_m() { return m_of_output(udiv(THREAD, kPixelItems)); }

/// Returns the distance along M from an invocation's first result in a batch to its `index`th.
int step_m(int index) {
  const int tap = index % kPoolTaps;
  return m_of_output(index / kPoolTaps * kLanes) + tap / 2 * kTileColumns + tap % 2;
}

ivec3 result_pixel(int batch_m, int index) {
  const ivec2 phases = kHasPhases ? ivec2(p.column_phases, p.row_phases) : ivec2(1);
  const ivec2 first = (tile_corner.xy + place_in_tile(batch_m) + place_in_tile(lane_m())) * phases;
  return ivec3(first + (kHasPhases ? own_columns.wz : ivec2(0)) + place_in_tile(step_m(index)) * phases,
               tile_corner.z);
}

/// A pixel outside the image takes the operands of one inside, so that no branch keeps the loads apart.
void fetch_operands(int batch_m) {
  [[unroll]] for (int index = 0; index < kBatchOutputs * kPoolTaps; ++index) {
    const ivec2 place = min(result_pixel(batch_m, index).xy, ivec2(p.result_columns, p.result_rows) - 1);
    [[unroll]] for (int i = 1; i < kInputCount; ++i) {
      if (!is_uniform(i - 1)) fetched_operands[index][i] = fetch_operand(i - 1, ivec3(place, tile_corner.z));
    }
  }
}

vec4 result_at(int batch_m, int index) {
  const int start = (umod(batch_m, kBandPixels) + lane_m()) * kResultPitch +
                    umod(THREAD, kPixelItems) * kItemQuads + step_m(index) * kResultPitch;
  const float scale =
      kHasLayerNorm && !kHasHiddenLayer ? pixel_scales[batch_m + lane_m() + step_m(index)] : 1;
  slots[0] = floats_at(start) * scale + own_bias[0];
  if (kHasGate)
    slots[0] = apply(kGateActivation, slots[0], slots[0], slots[0]) *
               (floats_at(start + 1) * scale + own_bias[kItemQuads - 1]);
  [[unroll]] for (int i = 1; i < kInputCount; ++i) {
    if (!is_uniform(i - 1)) slots[i] = decode4(fetched_operands[index][i], input_access[i]);
  }
  [[unroll]] for (int i = 0; i < kNumberCount; ++i)
    slots[kInputCount + i] = vec4(p.numbers[i]);
  return evaluate();
}

/// Only the store is under a condition, which compilers then predicate. Branches around whole outputs would
/// keep them from overlapping.
void store_output(ivec3 pixel, vec4 values) {
  const int columns = own_columns.y > 0 ? p.result_columns : 0;
  const bool exists = all(lessThan(pixel.xy, ivec2(columns, p.result_rows)));
  if (kPools) pixel.xy >>= 1;
  const int offset = pixel.z * p.result.batch_stride + own_columns.x * p.result.channel_stride +
                     pixel.y * p.result.row_stride + pixel.x * p.result.column_stride;
  if ((kResultAccess & kTypeMask) == kFloat16) {
    const uvec2 words = pack_halves(mix(vec4(0), values, first_of_four(own_count())));
    watch_halves(words, exists);
    if (exists)
      store_halves(p.result.data, offset, p.result.channel_stride, own_count(), kResultAccess, words);
    values = unpack_halves(words);
  } else if (exists) {
    store4(p.result.data, offset, p.result.channel_stride, own_count(), kResultAccess, values);
  }
  if (kHasNorm) add_to_moments(values, exists);
}

void finish_batch(int batch_m) {
  vec4 outputs[kBatchOutputs];
  [[unroll]] for (int index = 0; index < kBatchOutputs * kPoolTaps; ++index) {
    const vec4 result = result_at(batch_m, index);
    outputs[index / kPoolTaps] = index % kPoolTaps > 0 ? max(outputs[index / kPoolTaps], result) : result;
  }
  [[unroll]] for (int i = 0; i < kBatchOutputs; ++i)
    store_output(result_pixel(batch_m, i * kPoolTaps), outputs[i]);
}

void run_epilogue() {
  const bool is_active = kLanes * kPixelItems == kThreads || THREAD < kLanes * kPixelItems;
  [[dont_unroll]] for (int first = 0; first < kM / kPoolTaps; first += kLanes * kBatchOutputs) {
    const int batch_m = m_of_output(first);
    fetch_operands(batch_m);
    if (kLanes * kBatchOutputs * kPoolTaps == kBandPixels || umod(batch_m, kBandPixels) == 0) {
      barrier();
      write_band(batch_m);
      barrier();
    }
    if (is_active) finish_batch(batch_m);
  }
  if (kHasNorm) {
    const int part = (pixel_tile * p.row_phases + own_columns.z) * p.column_phases + own_columns.w;
    write_moments(p.moments, kPixelItems, tile_corner.z, own_columns.x, own_columns.y, part);
  }
  report_overflow();
}
