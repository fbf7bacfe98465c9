// Loads the patch of input pixels under a convolution's tile: from its sources into registers, and from there
// through the prologue into shared memory.
//
// A lane is `kChunkVectors` neighbouring invocations, which load one pixel. The lanes form a grid that steps
// over the patch, so each load's place in shared memory is a constant away from the invocation's first.

CONSTANT(60, kWindowRows);
CONSTANT(61, kWindowColumns);
/// The number of vectors along the channels in a chunk, which is a power of two.
CONSTANT(62, kChunkVectors);
CONSTANT(63, kSourceCount);
FLAG(64, kHasNativeSource);
FLAG(65, kHasForeignSource);
/// Whether a native source ends inside a vector, or before the last chunk does.
FLAG(66, kMasksChannels);
/// The distances in shared memory between the patch's rows and between its columns, in vectors.
CONSTANT(70, kRowPitch);
CONSTANT(71, kColumnPitch);
/// Whether a pixel of the result may read padding.
FLAG(72, kMayPad);
CONSTANT(73, kLaneRows);
CONSTANT(74, kLaneColumns);
/// Whether the layer norm subtracts the mean.
FLAG(75, kCenters);

// Along an axis with a window of one tap, the patch holds only the pixels that the stride selects.
const int kRowStep = kWindowRows > 1 ? kRowStride : 1;
const int kColumnStep = kWindowColumns > 1 ? kColumnStride : 1;
const int kPatchRows = (kTileRows - 1) * kRowStep + (kWindowRows - 1) * kRowDilation + 1;
const int kPatchColumns = (kTileColumns - 1) * kColumnStep + (kWindowColumns - 1) * kColumnDilation + 1;
const int kWindowsAcross = kColumnTaps / kWindowColumns;
const int kWindows = kRowTaps / kWindowRows * kWindowsAcross;

const int kLoadsDown = (kPatchRows + kLaneRows - 1) / kLaneRows;
const int kLoadsAcross = (kPatchColumns + kLaneColumns - 1) / kLaneColumns;
const int kPatchLoads = kLoadsDown * kLoadsAcross;

ivec3 origin;

// These say where an invocation reads. They last for as long as the stages keep their source and their
// window, since finding them takes more instructions than a stage's multiplications.
int source_index = -1;
ivec2 corner;
int row_offsets[kLoadsDown];
int column_offsets[kLoadsAcross];
uint padding_bits;
#define SOURCE p.sources[kSourceCount > 1 ? source_index : 0]

// These hold the fetched stage.
uvec4 fetched_pixels[kPatchLoads];
Prologue prologues[kVectorElements / 4];
int channel;
int channels_left;  ///< The number of the source's channels from `channel` on. Past the last source it is not
                    ///< positive.

/// The sum and the sum of squares of the channels that the invocation has loaded from each of its pixels.
/// They are fp16, whose rounding has lost more to a large mean than these sums do.
vec2 pixel_sums[kPatchLoads];

int patch_offset(ivec2 place) { return place.y * kRowPitch + place.x * kColumnPitch; }
int own_vector() { return umod(THREAD, kChunkVectors); }
bool is_native() { return kHasNativeSource && (!kHasForeignSource || SOURCE.is_native != 0); }

ivec2 lane_place() {
  const int lane = udiv(THREAD, kChunkVectors);
  return ivec2(umod(lane, kLaneColumns), udiv(lane, kLaneColumns));
}

ivec2 load_step(int load) {
  return ivec2(load % kLoadsAcross * kLaneColumns, load / kLoadsAcross * kLaneRows);
}
int slot_of(int load) { return patch_offset(lane_place()) + own_vector() + patch_offset(load_step(load)); }

/// The grid of lanes may leave a few invocations over.
bool has_lane() { return kLaneRows * kLaneColumns * kChunkVectors == kThreads || lane_place().y < kLaneRows; }

/// Returns whether a lane's `load`th pixel is in the patch. Most comparisons fold at compile time.
bool is_in_patch(int load) {
  const ivec2 left = ivec2(kPatchColumns, kPatchRows) - load_step(load);
  return (left.x >= kLaneColumns || lane_place().x < left.x) &&
         (left.y >= kLaneRows || lane_place().y < left.y);
}

ivec3 patch_pixel(ivec2 place) {
  return source_pixel(corner + place * ivec2(kColumnStride / kColumnStep, kRowStride / kRowStep));
}

/// Returns the source's pixel for a load. One outside the patch repeats the patch's edge, which is cached.
ivec3 loaded_pixel(int load) {
  return patch_pixel(min(lane_place() + load_step(load), ivec2(kPatchColumns - 1, kPatchRows - 1)));
}

void locate_patch(int window) {
  const ivec2 tap =
      ivec2(umod(window, kWindowsAcross) * kWindowColumns, udiv(window, kWindowsAcross) * kWindowRows);
  corner = tile_corner.xy * ivec2(kColumnStride, kRowStride) + origin.xy +
           tap * ivec2(kColumnDilation, kRowDilation);
  if (!kHasNativeSource) return;
  const uint row_bits = (1u << kLoadsAcross) - 1;
  const uint column_bits = ((1u << kPatchLoads) - 1) / row_bits;
  padding_bits = 0;
  [[unroll]] for (int i = 0; i < kLoadsDown; ++i) {
    const ivec3 pixel = ivec3(0, loaded_pixel(i * kLoadsAcross).yz);
    padding_bits |= is_padding(pixel) ? row_bits << i * kLoadsAcross : 0u;
    row_offsets[i] = offset_of(ivec3(0, max(pixel.y, 0), pixel.z), 0, SOURCE.image);
  }
  [[unroll]] for (int i = 0; i < kLoadsAcross; ++i) {
    const ivec3 pixel = ivec3(loaded_pixel(i).x, 0, 0);
    padding_bits |= is_padding(pixel) ? column_bits << i : 0u;
    column_offsets[i] = offset_of(max(pixel, 0), 0, SOURCE.image);
  }
}

int pixel_offset(int load) { return row_offsets[load / kLoadsAcross] + column_offsets[load % kLoadsAcross]; }

void begin_patches() {
  origin = source_origin();
  if (kWindows == 1 && kSourceCount == 1) locate_patch(0);
  if (!kHasLayerNorm) return;
  [[unroll]] for (int i = 0; i < kPatchLoads; ++i)
    pixel_sums[i] = vec2(0);
}

/// Starts the loads of a stage. They have no branches between them, so all are in flight at once.
void fetch_patch(int stage) {
  const int vector = udiv(stage, kWindows) * kChunkVectors + own_vector();
  int index = 0;
  [[unroll]] for (int i = 1; i < kSourceCount; ++i)
    index += int(vector >= p.sources[i].first_vector);
  if (kWindows > 1 || (kSourceCount > 1 && index != source_index)) {
    source_index = index;
    locate_patch(umod(stage, kWindows));
  }
  const int own_channel = (vector - (kSourceCount > 1 ? SOURCE.first_vector : 0)) * kVectorElements;
  channel = origin.z + own_channel;
  channels_left = SOURCE.image.channels - own_channel;

  if (is_native()) {
    const Address first =
        element(SOURCE.image.data, kMasksChannels && channels_left <= 0 ? 0 : channel, 16 / kVectorElements);
    [[unroll]] for (int i = 0; i < kPatchLoads; ++i)
      fetched_pixels[i] = InWord4(element(first, pixel_offset(i), 16 / kVectorElements)).v;
  }
  if (kHasPrologue) {
    [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i)
      prologues[i] = prologue_of(SOURCE, tile_corner.z, channel + 4 * i, channels_left - 4 * i);
  }
}

uvec4 after_prologue(Operands operands) {
  if (kHasPrologue) {
    [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i)
      operands.quads[i] = apply_prologue(prologues[i], operands.quads[i]);
  }
  return pack_small_operands(operands);
}

vec2 sums_of(uvec4 vector, vec2 sums) {
  const Operands operands = unpack_operands(vector);
  [[unroll]] for (int i = 0; i < kVectorElements; ++i) {
    const float value = operands.quads[i / 4][i % 4];
    sums = vec2(sums.x + value, fma(value, value, sums.y));
  }
  return sums;
}

/// Writes the fetched stage to shared memory. A foreign source, of another type or layout, is loaded only
/// now.
void commit_patch() {
  if (is_native()) {
    if (!has_lane()) return;
    [[unroll]] for (int i = 0; i < kPatchLoads; ++i) {
      uvec4 vector = fetched_pixels[i];
      if (kHasPrologue) vector = after_prologue(unpack_operands(vector));
      if (kMasksChannels) vector &= channel_mask(channels_left);
      if (kHasPrologue) watch_operands(vector);
      if (kHasLayerNorm) pixel_sums[i] = sums_of(vector, pixel_sums[i]);
      if (kMayPad && (padding_bits & 1u << i) != 0) vector = uvec4(0);
      if (is_in_patch(i)) tile[slot_of(i)] = vector;
    }
  } else if (kHasForeignSource) {
    const Image image = SOURCE.image;
    [[dont_unroll]] for (int index = udiv(THREAD, kChunkVectors); index < kPatchRows * kPatchColumns;
                         index += kThreads / kChunkVectors) {
      const ivec2 place = ivec2(umod(index, kPatchColumns), udiv(index, kPatchColumns));
      const ivec3 pixel = patch_pixel(place);
      uvec4 vector = uvec4(0);
      if (!is_padding(pixel) && channels_left > 0) {
        Operands operands = load_operands(image.data, offset_of(pixel, channel, image), image.channel_stride,
                                          channels_left, SOURCE.access);
        [[unroll]] for (int i = 0; i < kVectorElements / 4; ++i)
          operands.quads[i] = apply_pixel_factors(pixel, operands.quads[i]);
        vector = channel_mask(channels_left) & after_prologue(operands);
        watch_operands(vector);
      }
      tile[patch_offset(place) + own_vector()] = vector;
    }
  }
}

/// Gives the epilogue the reciprocal standard deviation of each pixel. The rest of the layer norm is folded
/// into the weights.
void finish_layer_norm() {
  barrier();
  [[unroll]] for (int i = 0; i < kPatchLoads; ++i) {
    if (has_lane() && is_in_patch(i)) tile[slot_of(i)].xy = floatBitsToUint(pixel_sums[i]);
  }
  barrier();
  for (int m = THREAD; m < kM; m += kThreads) {
    vec2 sums = vec2(0);
    [[unroll]] for (int i = 0; i < kChunkVectors; ++i)
      sums += floats_at(patch_offset(place_in_tile(m)) + i).xy;
    const vec2 means = sums / SOURCE.image.channels;
    pixel_scales[m] = inversesqrt(max(means.y - (kCenters ? means.x * means.x : 0), 0) + p.epsilon);
  }
}
