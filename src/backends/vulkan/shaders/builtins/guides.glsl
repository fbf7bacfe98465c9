#include "image.glsl"

struct KeyFrame {
  Picture guides;
  float travel;
  int padding;
};

struct GuideSearch {
  KeyFrame earlier;
  KeyFrame later;
  vec2 scale;
  float position;
  int padding;
};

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

Warp search_at(GuideSearch search, vec2 pixel) {
  const float kOcclusionGap = 0.2;
  const vec2 target = rescaled(pixel, search.scale);
  const Match in_earlier = find(search.earlier, target, nearest_guide(search.later.guides, target).xy);
  const Match in_later = find(search.later, target, nearest_guide(search.earlier.guides, target).xy);
  const float gap = kOcclusionGap * abs(in_earlier.depth + in_later.depth) / 2;
  const bool uses_earlier =
      is_valid(in_earlier) && !(is_valid(in_later) && in_earlier.depth - in_later.depth > gap);
  const bool uses_later =
      is_valid(in_later) && !(is_valid(in_earlier) && in_later.depth - in_earlier.depth > gap);
  return Warp(vec4(uses_earlier ? (in_earlier.place - target) / search.scale : vec2(0),
                   uses_later ? (in_later.place - target) / search.scale : vec2(0)),
              uses_earlier == uses_later ? search.position : float(uses_later));
}
