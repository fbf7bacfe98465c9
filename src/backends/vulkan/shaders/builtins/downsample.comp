#version 460
#include "image.glsl"

BUILTIN(Picture from; Picture to;);

void main() {
  if (ITEM >= p.items) return;
  const vec2 centre = matching(p.from, point_of(p.to, ITEM), p.to);
  store_float(p.to.pixels, ITEM, kFloat32, blurred(p.from, centre, 1).x);
}
