#version 460
// The last pass of an instance norm or a group norm. A workgroup merges the moments of one group into the
// scale and the shift of each of its channels.
#include "common.glsl"
#include "lanes.glsl"

PARAMETERS(NormFactors);

/// The number of parts that an invocation loads before it uses any, to hide their latency.
const int kPartsInFlight = 8;

#define PARTS (p.moments.parts * p.group_size)

vec4 moments_of(int part) { return InFloat4(element(p.moments.data, GROUP * PARTS + part, 16)).v; }

/// Merges two counts, means and sums of squared deviations (Chan et al.).
vec3 merged(vec3 one, vec3 other) {
  const float share = other.x / max(one.x + other.x, 1);
  const float gap = other.y - one.y;
  return vec3(one.x + other.x, one.y + gap * share, one.z + other.z + gap * (one.x * share) * gap);
}

void main() {
  vec3 own = vec3(0);
  for (int first = THREAD; first < PARTS; first += kThreads * kPartsInFlight) {
    vec3 parts[kPartsInFlight];
    [[unroll]] for (int i = 0; i < kPartsInFlight; ++i)
      parts[i] = moments_of(min(first + i * kThreads, PARTS - 1)).xyz;
    [[unroll]] for (int i = 0; i < kPartsInFlight; ++i)
      own = merged(own, first + i * kThreads < PARTS ? parts[i] : vec3(0));
  }
  const float pivot = moments_of(0).y;
  const float count = across_lanes(own.x, kThreads, false);
  const float mean = pivot + across_lanes(own.x * (own.y - pivot), kThreads, false) / count;
  const float m2 = across_lanes(own.z + own.x * (own.y - mean) * (own.y - mean), kThreads, false);
  for (int plane = GROUP * p.group_size + THREAD; plane < (GROUP + 1) * p.group_size; plane += kThreads) {
    const int channel = plane % p.moments.channels;
    const float scale =
        load_float(p.gamma, channel * p.gamma_stride, kFloat32) * inversesqrt(m2 / count + p.epsilon);
    store_float(p.scale, plane, kFloat32, scale);
    store_float(p.shift, plane, kFloat32,
                load_float(p.beta, channel * p.beta_stride, kFloat32) - mean * scale);
  }
}
