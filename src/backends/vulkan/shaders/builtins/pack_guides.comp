#version 460
#include "image.glsl"

BUILTIN(Address motion; vec2 scale; Address depth; Address guides;);

void main() {
  if (ITEM >= p.items) return;
  const vec2 moved = InFloat2(element(p.motion, ITEM, 8)).v * p.scale;
  const float depth = p.depth != 0 ? load_float(p.depth, ITEM, kFloat32) : 1;
  OutGuide(element(p.guides, ITEM, 12)).v =
      vec3(squared_length(moved) < kFarthest ? moved : vec2(0), depth < kFarthest ? depth : kFarthest);
}
