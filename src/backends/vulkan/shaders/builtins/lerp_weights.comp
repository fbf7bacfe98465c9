#version 460
#include "image.glsl"

BUILTIN(Address chunks; float share;);

const int kChunkItems = 512;
const int kChunkBytes = 32;
/// `PackedWeightSpan::Format::Float16`. All other weights of this back end are float32.
const uint kHalfFormat = 1;

layout(buffer_reference, scalar, buffer_reference_align = 8) restrict readonly buffer Chunk {
  Address first;
  Address second;
  Address mixed;
  int items;
  uint8_t format;
};

vec4 between(vec4 a, vec4 b) { return mix(a * (1 - p.share) + b * p.share, a, equal(a, b)); }

void main() {
  if (ITEM >= p.items) return;
  Chunk chunk = Chunk(element(p.chunks, ITEM / kChunkItems, kChunkBytes));
  const int index = ITEM % kChunkItems;
  if (index >= chunk.items) return;
  const uvec4 a = InWord4(element(chunk.first, index, 16)).v;
  const uvec4 b = InWord4(element(chunk.second, index, 16)).v;
  OutWord4(element(chunk.mixed, index, 16)).v =
      uint(chunk.format) == kHalfFormat
          ? uvec4(pack_halves(between(unpack_halves(a.xy), unpack_halves(b.xy))),
                  pack_halves(between(unpack_halves(a.zw), unpack_halves(b.zw))))
          : floatBitsToUint(between(uintBitsToFloat(a), uintBitsToFloat(b)));
}
