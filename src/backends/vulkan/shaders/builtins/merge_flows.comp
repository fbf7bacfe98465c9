#version 460
#include "image.glsl"

BUILTIN(Picture earlier; Picture later; Picture from_earlier; Picture from_later; Picture merged;);

float weight_for(float mismatch) {
  const float kNoise = 0.01;
  const float squared = (kNoise + mismatch) * (kNoise + mismatch);
  return 1 / (squared * squared);
}

float mismatch(vec2 centre, vec2 motion) {
  float sum = 0;
  for (int i = 0; i < 9; ++i) {
    const vec2 point = centre + vec2(i % 3, i / 3) - 1;
    sum += abs(bilinear(p.earlier, point - motion / 2, 1).x - bilinear(p.later, point + motion / 2, 1).x);
  }
  return sum / 9;
}

void main() {
  const float kMaxMismatch = 0.16;
  if (ITEM >= p.items) return;
  const vec2 centre = point_of(p.merged, ITEM);
  vec2 sum = vec2(0);
  float weights = weight_for(kMaxMismatch);
  for (int i = 0; i < 4; ++i) {
    const vec2 start =
        (i < 2 ? nearest_guide(p.from_earlier, centre) : nearest_guide(p.from_later, centre)).xy;
    const vec2 motion = i % 2 == 0 ? nearest_guide(p.from_earlier, centre - start / 2).xy
                                   : nearest_guide(p.from_later, centre + start / 2).xy;
    const float difference = mismatch(centre, motion);
    const float weight = difference < kFarthest ? weight_for(difference) : 0;
    sum += motion * weight;
    weights += weight;
  }
  OutFloat2(element(p.merged.pixels, ITEM, 8)).v = sum / weights;
}
