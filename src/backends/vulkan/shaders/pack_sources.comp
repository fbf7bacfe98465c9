#version 460
// Joins thin sources of any type and layout into pixels of whole vectors, after their prologues. An
// invocation takes one pixel.
#include "common.glsl"
#include "tile.glsl"
#include "prologue.glsl"

PARAMETERS(PackSources);
CONSTANT(10, kSourceCount);
CONSTANT(11, kVectors);
// A source's code holds its access in the lowest byte, its channels in the next, and its first channel in the
// result above.
FOUR_CONSTANTS(60, kSource);
FOUR_CONSTANTS(64, kSourceB);
int codes[kMaxSources] = int[](FOUR(kSource), FOUR(kSourceB));

void main() {
  if (ITEM >= p.pixels) return;
  ivec3 pixel = ivec3(0, 0, ITEM);
  pixel.x = take_digit(pixel.z, p.columns);
  pixel.y = take_digit(pixel.z, p.rows);

  float values[kMaxPackedChannels];
  [[unroll]] for (int i = 0; i < kMaxPackedChannels; ++i)
    values[i] = 0;
  [[unroll]] for (int source = 0; source < kSourceCount; ++source) {
    const int channels = codes[source] >> 8 & 255;
    const Image image = p.sources[source].image;
    [[unroll]] for (int channel = 0; channel < kMaxThinChannels; channel += 4) {
      if (channel >= channels) continue;
      vec4 quad = load4(image.data, offset_of(pixel, channel, image), image.channel_stride,
                        channels - channel, codes[source] & 255);
      if (kHasPrologue)
        quad = apply_prologue(prologue_of(p.sources[source], pixel.z, channel, channels - channel), quad);
      [[unroll]] for (int i = 0; i < 4; ++i) {
        if (channel + i < channels) values[(codes[source] >> 16) + channel + i] = quad[i];
      }
    }
  }
  [[unroll]] for (int vector = 0; vector < kVectors; ++vector) {
    Operands operands;
    [[unroll]] for (int i = 0; i < kVectorElements; ++i)
      operands.quads[i / 4][i % 4] = values[vector * kVectorElements + i];
    OutWord4(element(p.result, ITEM, kVectors * 16) + 16 * vector).v = pack_operands(operands);
  }
  report_overflow();
}
