#version 460
// The first pass of `InstanceNormStats`. A workgroup takes the moments of some channels in one part of an
// image.
#include "common.glsl"

shared uvec4 tile[3 * kThreads];
#include "moments.glsl"

PARAMETERS(GatherMoments);
CONSTANT(10, kSourceAccess);

void main() {
  const int blocks = divide_up(p.source.channels, 4 * p.vectors);
  const int channel = (GROUP % blocks * p.vectors + umod(THREAD, p.vectors)) * 4;
  const int part = GROUP / blocks % p.moments.parts;
  const int batch = GROUP / blocks / p.moments.parts;
  const int end = channel < p.source.channels ? min(p.pixels, (part + 1) * p.part_pixels) : 0;
  for (int pixel = part * p.part_pixels + udiv(THREAD, p.vectors); pixel < end;
       pixel += kThreads / p.vectors) {
    int row = pixel;
    const int column = take_digit(row, p.columns);
    add_to_moments(load4(p.source, ivec3(column, row, batch), channel, kSourceAccess), true);
  }
  write_moments(p.moments, p.vectors, batch, channel, p.source.channels - channel, part);
}
