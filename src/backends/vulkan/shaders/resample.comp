#version 460
#include "common.glsl"

PARAMETERS(Resample);
FLAG(12, kShades);
/// The numbers of taps if they are few enough to unroll, or else 0.
CONSTANT(13, kRowTaps);
CONSTANT(14, kColumnTaps);
#include "sampling.glsl"

struct Tap {
  int position;
  float weight;
};

Tap tap_of(Address table, int taps, int result, int index) {
  if (taps == 1 && table == 0) return Tap(result, 1);
  const uvec2 words = InWord2(element(table, result * taps + index, 8)).v;
  return Tap(int(words.x), uintBitsToFloat(words.y));
}

vec4 sample_pixel(ivec3 pixel, int channel) {
  vec4 sums = vec4(0);
  vec4 factors = vec4(0);
  const int row_taps = kRowTaps > 0 ? kRowTaps : p.row_taps;
  const int column_taps = kColumnTaps > 0 ? kColumnTaps : p.column_taps;
  [[unroll]] for (int y = 0; y < row_taps; ++y) {
    const Tap row = tap_of(p.row_table, row_taps, pixel.y, y);
    [[unroll]] for (int x = 0; x < column_taps; ++x) {
      const Tap column = tap_of(p.column_table, column_taps, pixel.x, x);
      const ivec3 place = ivec3(column.position, row.position, pixel.z);
      sums += row.weight * column.weight * load_source(place, channel);
      if (kShades)
        factors += row.weight * column.weight * load_source(place, channel + p.images.result.channels);
    }
  }
  return kShades ? roundEven(sums * factors) : sums;
}
