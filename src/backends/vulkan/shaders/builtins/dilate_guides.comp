#version 460
#include "image.glsl"

BUILTIN(Picture from; vec2 direction; int radius; Address to;);

void main() {
  if (ITEM >= p.items) return;
  const vec2 centre = point_of(p.from, ITEM);
  vec3 nearest = nearest_guide(p.from, centre);
  for (int step = -p.radius; step <= p.radius; ++step) {
    const vec3 other = nearest_guide(p.from, centre + p.direction * step);
    if (other.z < nearest.z) nearest = other;
  }
  OutGuide(element(p.to, ITEM, 12)).v = nearest;
}
