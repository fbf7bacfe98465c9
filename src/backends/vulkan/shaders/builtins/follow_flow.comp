#version 460
#include "image.glsl"

BUILTIN(Picture flow; WarpGrid grid; vec2 scale; float position;);

void main() {
  if (ITEM >= p.items) return;
  const vec2 target = rescaled(pixel_of(p.grid, ITEM), p.scale);
  const vec2 motion = blurred(p.flow, target + blurred(p.flow, target, 2) * (0.5 - p.position), 2) / p.scale;
  store_warp(p.grid, ITEM, Warp(vec4(motion * -p.position, motion * (1 - p.position)), p.position));
}
