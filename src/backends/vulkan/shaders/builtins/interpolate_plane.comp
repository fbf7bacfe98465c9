#version 460
#include "guides.glsl"

BUILTIN(Address keys[2]; Picture frame; WarpGrid grid; GuideSearch search; vec2 subsampling; int channels;
        int sample_bytes; int opaque;);

bool agree(Warp a, Warp b) {
  const float limit = 0.25 * p.grid.cell;
  const vec4 gaps = a.displacements - b.displacements;
  return a.share == b.share && max(squared_length(gaps.xy), squared_length(gaps.zw)) <= limit * limit;
}

Address sample_address(Address plane, ivec2 pixel, int channel) {
  return element(pixel_address(Picture(plane, p.frame.size), pixel, p.channels * p.sample_bytes), channel,
                 p.sample_bytes);
}

float load_sample(Address plane, ivec2 pixel, int channel) {
  const Address address = sample_address(plane, pixel, channel);
  return p.sample_bytes == 4   ? InFloat(address).v
         : p.sample_bytes == 2 ? float(uint(InShort(address).v))
                               : float(uint(InByte(address).v));
}

float sample_at(Address plane, vec2 point, int channel) {
  const vec2 inside = clamped(p.frame, point);
  float corners[4];
  [[unroll]] for (int i = 0; i < 4; ++i)
    corners[i] = load_sample(plane, ivec2(inside) + ivec2(i % 2, i / 2), channel);
  const vec2 fraction = fract(inside);
  return mix(mix(corners[0], corners[1], fraction.x), mix(corners[2], corners[3], fraction.x), fraction.y);
}

void draw(ivec2 pixel, Warp warp) {
  const vec4 places = pixel.xyxy + warp.displacements / p.subsampling.xyxy;
  for (int channel = 0; channel < p.channels; ++channel) {
    float value =
        mix(sample_at(p.keys[0], places.xy, channel), sample_at(p.keys[1], places.zw, channel), warp.share);
    if (p.opaque != 0 && channel == p.channels - 1) value = p.opaque;
    const Address address = sample_address(p.frame.pixels, pixel, channel);
    if (p.sample_bytes == 4) OutFloat(address).v = value;
    if (p.sample_bytes == 2) OutShort(address).v = uint16_t(uint(value + 0.5));
    if (p.sample_bytes == 1) OutByte(address).v = uint8_t(uint(value + 0.5));
  }
}

void main() {
  if (ITEM >= p.items) return;
  const ivec2 cell = p.grid.cell / ivec2(p.subsampling);
  const int cells = p.grid.warps.size.x - 1;
  const ivec2 first = ivec2(ITEM % cells, ITEM / cells) * cell;
  Warp corners[4];
  [[unroll]] for (int i = 0; i < 4; ++i)
    corners[i] = load_warp(p.grid, first / cell + ivec2(i % 2, i / 2));
  const bool searches =
      p.search.later.guides.pixels != 0 &&
      !(agree(corners[0], corners[1]) && agree(corners[0], corners[2]) && agree(corners[0], corners[3]));
  const ivec2 size = min(cell, p.frame.size - first);
  for (int i = 0; i < size.x * size.y; ++i) {
    const ivec2 offset = ivec2(i % size.x, i / size.x);
    const vec2 fraction = vec2(offset) / cell;
    const vec4 above = mix(corners[0].displacements, corners[1].displacements, fraction.x);
    const vec4 below = mix(corners[2].displacements, corners[3].displacements, fraction.x);
    draw(first + offset, searches ? search_at(p.search, rescaled(first + offset, p.subsampling))
                                  : Warp(mix(above, below, fraction.y), corners[0].share));
  }
}
