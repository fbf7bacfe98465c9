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
/// The number of pixels whose operands an invocation loads before it stores any, to hide their latency.
CONSTANT(35, kPixelsInFlight);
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

const int kM = kTileRows * kTileColumns;
const int kItemQuads = kHasGate ? 2 : 1;
/// In the epilogue, an invocation keeps one of a pixel's items, and visits every `kLanes`th pixel.
const int kPixelItems = kN / 4 / kItemQuads;
const int kLanes = kThreads / kPixelItems;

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

/// Returns the entry of `p.column_table` for one of the tile's quads.
ivec4 column_info(int quad) { return InInt4(element(p.column_table, n_tile * (kN / 4) + quad, 16)).v; }

// The epilogue. An invocation calls `begin_epilogue`, then `finish_band` for each band, and then
// `end_epilogue`.

ivec4 own_columns;
vec4 own_bias[kItemQuads];
int own_start;

int own_count() { return kHasWholeQuads ? 4 : own_columns.y; }
bool is_uniform(int operand) { return (kUniformOperands >> operand & 1) != 0; }

vec4 load_operand(int index, ivec3 pixel) {
  return load4(p.operands[index].data, offset_of(pixel, own_columns.x, p.operands[index]),
               p.operands[index].channel_stride, own_count(), input_access[index + 1]);
}

void begin_epilogue() {
  const int quad = umod(THREAD, kPixelItems) * kItemQuads;
  own_columns = column_info(quad);
  own_start = tile_corner.z * p.result.batch_stride + own_columns.x * p.result.channel_stride;
  [[unroll]] for (int i = 0; i < kItemQuads; ++i)
    own_bias[i] = InFloat4(element(p.bias, n_tile * (kN / 4) + quad + i, 16)).v;
  [[unroll]] for (int i = 1; i < kInputCount; ++i) {
    if (is_uniform(i - 1) && own_columns.y > 0) slots[i] = load_operand(i - 1, ivec3(0, 0, tile_corner.z));
  }
}

ivec3 result_pixel(int m) {
  const ivec2 place = tile_corner.xy + place_in_tile(m);
  return ivec3(kHasPhases ? place * ivec2(p.column_phases, p.row_phases) + own_columns.wz : place,
               tile_corner.z);
}

/// Returns the result at row `row` of the band that starts at `first`. A pixel outside the image takes the
/// operands of one inside, so that no branch keeps the loads apart.
vec4 result_at(int first, int row) {
  const int start = row * kResultPitch + umod(THREAD, kPixelItems) * kItemQuads;
  slots[0] = floats_at(start) + own_bias[0];
  if (kHasGate)
    slots[0] = apply(kGateActivation, slots[0], slots[0], slots[0]) *
               (floats_at(start + 1) + own_bias[kItemQuads - 1]);
  const ivec3 pixel =
      min(result_pixel(first + row), ivec3(p.result_columns - 1, p.result_rows - 1, tile_corner.z));
  [[unroll]] for (int i = 1; i < kInputCount; ++i) {
    if (!is_uniform(i - 1)) slots[i] = load_operand(i - 1, pixel);
  }
  [[unroll]] for (int i = 0; i < kNumberCount; ++i)
    slots[kInputCount + i] = vec4(p.numbers[i]);
  return evaluate();
}

/// Returns the row in its band of an output, or of the top left of the 2 x 2 results that it pools.
int row_of_output(int index) {
  return kPools ? udiv(index, kTileColumns / 2) * 2 * kTileColumns + umod(index, kTileColumns / 2) * 2
                : index;
}

void finish_band(int first) {
  const int outputs = kPools ? kBandPixels / 4 : kBandPixels;
  const bool is_ragged = outputs % (kLanes * kPixelsInFlight) != 0;
  if (THREAD >= kLanes * kPixelItems || own_columns.y == 0) return;
  for (int index = udiv(THREAD, kPixelItems); index < outputs; index += kLanes * kPixelsInFlight) {
    vec4 values[kPixelsInFlight];
    [[unroll]] for (int i = 0; i < kPixelsInFlight; ++i) {
      const int row = row_of_output(is_ragged ? min(index + i * kLanes, outputs - 1) : index + i * kLanes);
      values[i] = vec4(-INFINITY);
      [[unroll]] for (int tap = 0; tap < (kPools ? 4 : 1); ++tap) {
        const vec4 result = result_at(first, row + tap / 2 * kTileColumns + tap % 2);
        values[i] = kPools ? max(values[i], result) : result;
      }
    }
    [[unroll]] for (int i = 0; i < kPixelsInFlight; ++i) {
      ivec3 pixel = result_pixel(first + row_of_output(index + i * kLanes));
      if ((is_ragged && index + i * kLanes >= outputs) || pixel.x >= p.result_columns ||
          pixel.y >= p.result_rows)
        continue;
      if (kPools) pixel.xy /= 2;
      store4(p.result.data, own_start + pixel.y * p.result.row_stride + pixel.x * p.result.column_stride,
             p.result.channel_stride, own_count(), kResultAccess, values[i]);
      if (kHasNorm)
        add_to_moments((kResultAccess & kTypeMask) == kFloat16 ? unpack_halves(pack_halves(values[i]))
                                                               : values[i]);
    }
  }
}

void end_epilogue() {
  if (kHasNorm) {
    const int part = (pixel_tile * p.row_phases + own_columns.z) * p.column_phases + own_columns.w;
    write_moments(p.moments, kPixelItems, tile_corner.z, own_columns.x, own_columns.y, part);
  }
  report_overflow();
}
