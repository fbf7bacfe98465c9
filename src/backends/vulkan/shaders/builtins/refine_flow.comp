#version 460
#include "image.glsl"

BUILTIN(Picture own; Picture other; float direction; Picture coarse; Address flow;);

const int kSide = 5;
const int kRadius = 2;

vec2 centre;
/// A window of `p.own`, with a halo of one pixel for its gradients.
float window[kSide + 2][kSide + 2];
float differences[kSide][kSide];
vec2 best = vec2(0);
float best_cost = kFarthest;

float grey_at(Picture picture, ivec2 place) { return InFloat(pixel_address(picture, place, 4)).v; }

/// Sets `differences` to `p.other`, displaced by `motion`, minus `p.own`.
void compare(vec2 motion) {
  const vec2 corner = centre - kRadius + motion * p.direction;
  const vec2 fraction = fract(corner);
  float across[kSide + 1][kSide];
  [[unroll]] for (int y = 0; y <= kSide; ++y) {
    [[unroll]] for (int x = 0; x < kSide; ++x) {
      const ivec2 place = ivec2(floor(corner)) + ivec2(x, y);
      across[y][x] = mix(grey_at(p.other, place), grey_at(p.other, place + ivec2(1, 0)), fraction.x);
      if (y > 0) differences[y - 1][x] = mix(across[y - 1][x], across[y][x], fraction.y) - window[y][x + 1];
    }
  }
}

vec2 improved(vec2 motion) {
  const float kDamping = 1e-3;
  vec3 tensor = vec3(kDamping, 0, kDamping);  // The structure tensor's xx, xy and yy.
  vec2 rhs = vec2(0);
  compare(motion);
  [[unroll]] for (int y = 1; y <= kSide; ++y) {
    [[unroll]] for (int x = 1; x <= kSide; ++x) {
      const vec2 gradient =
          0.5 * vec2(window[y][x + 1] - window[y][x - 1], window[y + 1][x] - window[y - 1][x]);
      tensor += gradient.xxy * gradient.xyy;
      rhs += gradient * differences[y - 1][x - 1];
    }
  }
  const vec2 step =
      (tensor.zx * rhs - tensor.y * rhs.yx) * (p.direction / (tensor.x * tensor.z - tensor.y * tensor.y));
  return length(step) < kFarthest ? motion - step / max(1, length(step)) : motion;
}

bool consider(vec2 motion) {
  compare(motion);
  float cost = 0;
  [[unroll]] for (int i = 0; i < kSide * kSide; ++i)
    cost += abs(differences[i / kSide][i % kSide]);
  if (!(cost < best_cost)) return false;
  best_cost = cost;
  best = motion;
  return true;
}

vec2 coarse_at(vec2 offset) {
  return nearest_guide(p.coarse, matching(p.coarse, centre, p.own) + offset).xy * 2;
}

void main() {
  const float kNeighbourGap = 0.5;
  if (ITEM >= p.items) return;
  centre = point_of(p.own, ITEM);
  [[unroll]] for (int y = 0; y < kSide + 2; ++y) {
    [[unroll]] for (int x = 0; x < kSide + 2; ++x)
      window[y][x] = grey_at(p.own, ivec2(centre) + ivec2(x, y) - kRadius - 1);
  }
  // The candidates are no motion, that of the coarser level, and those of its four neighbours.
  const vec2 kOffsets[] = {vec2(0), vec2(0), vec2(-3, 0), vec2(3, 0), vec2(0, -3), vec2(0, 3)};
  for (int i = 0; i < (p.coarse.pixels != 0 ? 6 : 1); ++i) {
    const vec2 motion = i == 0 ? vec2(0) : coarse_at(kOffsets[i]);
    if (i < 2 || squared_length(motion - coarse_at(vec2(0))) > kNeighbourGap * kNeighbourGap)
      consider(motion);
  }
  for (int step = 0; step < 2 && best_cost > 0 && consider(improved(best));) ++step;
  OutGuide(element(p.flow, ITEM, 12)).v = vec3(best, 1);
}
