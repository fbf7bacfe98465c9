#version 460
#include "image.glsl"

BUILTIN(Picture noise; vec3 amplitudes; float seconds;);

float gradient_dot(ivec3 cell, vec3 offset) {
  uint hash = 0;
  [[unroll]] for (int i = 0; i < 3; ++i) {
    hash = (hash ^ uint(cell[i])) * 0x9E3779B1u + 1;
    hash ^= hash >> 15;
  }
  const uint unused = (hash >> 8) % 3;
  const float first = unused == 0 ? offset.y : offset.x;
  const float second = unused == 2 ? offset.y : offset.z;
  return ((hash & 1u) != 0 ? first : -first) + ((hash & 2u) != 0 ? second : -second);
}

float simplex(vec3 point) {
  const float kSkew = 1.0 / 3;
  const float kUnskew = 1.0 / 6;
  const float kFullRange = 76;
  const ivec3 origin = ivec3(floor(point + (point.x + point.y + point.z) * kSkew));
  const vec3 within = point - origin + (origin.x + origin.y + origin.z) * kUnskew;
  const ivec3 order = ivec3(within.y > within.x, within.x >= within.y, within.x >= within.z) +
                      ivec3(within.z > within.x, within.z > within.y, within.y >= within.z);
  float sum = 0;
  [[unroll]] for (int corner = 0; corner < 4; ++corner) {
    const ivec3 step = ivec3(lessThan(order, ivec3(corner)));
    const vec3 offset = within - step + corner * kUnskew;
    const float falloff = max(0.5 - dot(offset, offset), 0);
    sum += falloff * falloff * falloff * falloff * gradient_dot(origin + step, offset);
  }
  return kFullRange * sum;
}

void main() {
  const vec3 kFrequencies = vec3(0.72, 33.3, 62.5);
  const vec3 kSpeeds = vec3(5.3, 3.4, 2.9);
  if (ITEM >= p.items) return;
  const vec2 place = (point_of(p.noise, ITEM) + 0.5) / vec2(p.noise.size);
  float sum = 0;
  [[unroll]] for (int i = 0; i < 3; ++i) {
    if (p.amplitudes[i] != 0)
      sum += p.amplitudes[i] * simplex(vec3(kFrequencies[i] * place, kSpeeds[i] * p.seconds));
  }
  store_float(p.noise.pixels, ITEM, kFloat32, sum);
}
