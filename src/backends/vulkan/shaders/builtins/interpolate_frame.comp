#version 460
#include "image.glsl"

struct KeyFrame {
  Picture picture;
  Picture guides;
  float travel;
  int padding;
};

BUILTIN(KeyFrame earlier; KeyFrame later; float position; Picture frame;);

const float kMaxError = 1;

struct Match {
  vec2 place;
  float squared_error;
  float depth;
};

bool is_valid(Match match) { return match.squared_error <= kMaxError * kMaxError; }

bool is_better(Match match, Match other) {
  if (is_valid(match) && is_valid(other) && match.depth != other.depth) return match.depth < other.depth;
  return match.squared_error < other.squared_error;
}

Match follow(KeyFrame key, vec2 target, vec2 motion) {
  Match match;
  for (int i = 0; i < 3; ++i) {
    const vec2 place = target - motion * key.travel;
    const vec3 found = nearest_guide(key.guides, place);
    match = Match(place, squared_length((found.xy - motion) * key.travel), found.z);
    if (match.squared_error == 0) break;
    motion = found.xy;
  }
  match.squared_error += squared_length((clamped(key.guides, match.place) - match.place) * (2 * kMaxError));
  return match;
}

Match find(KeyFrame key, vec2 target, vec2 guess) {
  const float kSearchRadius = 5;
  const float kSameStart = 0.25;
  const vec2 own = nearest_guide(key.guides, target).xy;
  Match best = follow(key, target, own);
  for (int i = 0; i < 5; ++i) {
    const vec2 offset = i < 4 ? (vec2(i % 2, i / 2) * 2 - 1) * kSearchRadius : -guess * key.travel;
    const vec2 motion = nearest_guide(key.guides, target + offset).xy;
    if (squared_length((motion - own) * key.travel) < kSameStart * kSameStart) continue;
    const Match match = follow(key, target, motion);
    if (is_better(match, best)) best = match;
  }
  return best;
}

vec4 colour_at(KeyFrame key, vec2 place) {
  return bilinear(key.picture, matching(key.picture, place, key.guides), true);
}

void main() {
  const float kOcclusionGap = 0.2;
  if (ITEM >= p.items) return;
  const vec2 target = matching(p.earlier.guides, point_of(p.frame, ITEM), p.frame);
  const Match in_earlier = find(p.earlier, target, nearest_guide(p.later.guides, target).xy);
  const Match in_later = find(p.later, target, nearest_guide(p.earlier.guides, target).xy);
  const float gap = kOcclusionGap * abs(in_earlier.depth + in_later.depth) / 2;
  const bool uses_earlier =
      is_valid(in_earlier) && !(is_valid(in_later) && in_earlier.depth - in_later.depth > gap);
  const bool uses_later =
      is_valid(in_later) && !(is_valid(in_earlier) && in_later.depth - in_earlier.depth > gap);
  const float share = uses_earlier == uses_later ? p.position : float(uses_later);
  OutFloat4(element(p.frame.pixels, ITEM, 16)).v =
      colour_at(p.earlier, uses_earlier ? in_earlier.place : target) * (1 - share) +
      colour_at(p.later, uses_later ? in_later.place : target) * share;
}
