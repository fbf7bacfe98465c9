#version 460
#include "common.glsl"

PARAMETERS(Resample);
FLAG(12, kShades);
#include "sampling.glsl"

struct Tap {
  int position;
  float weight;
};

Tap tap_of(Address table, int taps, int result, int index) {
  if (table == 0) return Tap(result, 1);
  const uvec2 words = InWord2(element(table, result * taps + index, 8)).v;
  return Tap(int(words.x), uintBitsToFloat(words.y));
}

vec4 sample_pixel(ivec3 pixel, int channel) {
  vec4 sums = vec4(0);
  vec4 factors = vec4(0);
  for (int y = 0; y < p.row_taps; ++y) {
    const Tap row = tap_of(p.row_table, p.row_taps, pixel.y, y);
    for (int x = 0; x < p.column_taps; ++x) {
      const Tap column = tap_of(p.column_table, p.column_taps, pixel.x, x);
      const ivec3 place = ivec3(column.position, row.position, pixel.z);
      sums += row.weight * column.weight * load_source(place, channel);
      if (kShades)
        factors += row.weight * column.weight * load_source(place, channel + p.images.result.channels);
    }
  }
  return kShades ? roundEven(sums * factors) : sums;
}
