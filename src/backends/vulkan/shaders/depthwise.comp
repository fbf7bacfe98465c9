#version 460
// A depthwise convolution. An invocation computes four channels of a run of pixels along a row, whose taps
// share their loads. The weights are float32 [row, column, the GEMM's columns].
#include "common.glsl"
#include "conv_tile.glsl"
#include "conv_axes.glsl"

CONSTANT(60, kSourceAccess);
CONSTANT(61, kRunPixels);
/// The source channel of the first quad of a gate's pair, and of the second, less the result's channel.
CONSTANT(62, kFirstHalf);
CONSTANT(63, kSecondHalf);

const int kQuadCount = kN / 4;
const int kRunSpan = (kRunPixels - 1) * kColumnStride + (kColumnTaps - 1) * kColumnDilation + 1;

void convolve_run(int m, int quad, int channel, int count, ivec2 origin) {
  const Source source = p.sources[0];
  const Prologue prologue =
      kHasPrologue ? prologue_of(source, tile_corner.z, channel, count) : Prologue(vec4(1), vec4(0), 1);
  const ivec2 corner = (tile_corner.xy + place_in_tile(m)) * ivec2(kColumnStride, kRowStride) + origin;
  vec4 sums[kRunPixels];
  [[unroll]] for (int i = 0; i < kRunPixels; ++i)
    sums[i] = vec4(0);
  for (int row = 0; row < kRowTaps; ++row) {
    vec4 values[kRunSpan];
    [[unroll]] for (int x = 0; x < kRunSpan; ++x) {
      const ivec3 pixel = source_pixel(corner + ivec2(x, row * kRowDilation));
      values[x] = load4(source.image.data, offset_of(max(pixel, 0), channel, source.image),
                        source.image.channel_stride, count, kSourceAccess);
      values[x] = apply_pixel_factors(max(pixel, 0), values[x]);
      if (kHasPrologue) values[x] = apply_prologue(prologue, values[x]);
      if (is_padding(pixel)) values[x] = vec4(0);
    }
    [[unroll]] for (int column = 0; column < kColumnTaps; ++column) {
      const int tap = row * kColumnTaps + column;
      const vec4 weights =
          InFloat4(element(p.weights, (tap * p.n_tiles.value + n_tile) * kQuadCount + quad, 16)).v;
      [[unroll]] for (int i = 0; i < kRunPixels; ++i)
        sums[i] += weights * values[i * kColumnStride + column * kColumnDilation];
    }
  }
  [[unroll]] for (int i = 0; i < kRunPixels; ++i)
    tile[(m + i) * kResultPitch + quad] = floatBitsToUint(sums[i]);
}

/// The tile is one band, which the runs have written.
void write_band(int first) {}

void main() {
  locate_tile(GROUP);
  const int quad = umod(THREAD, kQuadCount);
  const ivec4 columns = column_info(quad);
  const int channel = columns.x + (!kHasGate ? 0 : umod(quad, 2) == 0 ? kFirstHalf : kSecondHalf);
  const ivec2 origin = source_origin().xy;
  const int end = columns.y > 0 ? kM : 0;
  for (int m = udiv(THREAD, kQuadCount) * kRunPixels; m < end; m += kThreads / kQuadCount * kRunPixels)
    convolve_run(m, quad, channel, columns.y, origin);
  begin_epilogue();
  run_epilogue();
}
