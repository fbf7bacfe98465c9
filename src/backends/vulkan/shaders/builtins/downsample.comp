#version 460
#include "image.glsl"

BUILTIN(Picture from; Picture to;);

void main() {
  if (ITEM >= p.items) return;
  const vec2 centre = matching(p.from, point_of(p.to, ITEM), p.to);
  float sum = 0;
  [[unroll]] for (int i = 0; i < 4; ++i)
    sum += bilinear(p.from, centre + (vec2(i % 2, i / 2) * 2 - 1) * 0.75, false).x;
  store_float(p.to.pixels, ITEM, kFloat32, sum / 4);
}
