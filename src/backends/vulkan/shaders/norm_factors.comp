#version 460
// The last pass of an instance norm or a group norm. A workgroup merges the moments of one group into the
// scale and the shift of each of its channels.
#include "common.glsl"
#include "lanes.glsl"

PARAMETERS(NormFactors);

#define PARTS (p.moments.parts * p.group_size)

vec4 moments_of(int part) { return InFloat4(element(p.moments.data, GROUP * PARTS + part, 16)).v; }

void main() {
  const float pivot = moments_of(0).y;
  float count = 0;
  float sum = 0;
  for (int part = THREAD; part < PARTS; part += kThreads) {
    const vec4 moments = moments_of(part);
    count += moments.x;
    sum += moments.x * (moments.y - pivot);
  }
  count = across_lanes(count, kThreads, false);
  const float mean = pivot + across_lanes(sum, kThreads, false) / count;
  float m2 = 0;
  for (int part = THREAD; part < PARTS; part += kThreads) {
    const vec4 moments = moments_of(part);
    m2 += moments.z + moments.x * (moments.y - mean) * (moments.y - mean);
  }
  m2 = across_lanes(m2, kThreads, false);
  for (int plane = GROUP * p.group_size + THREAD; plane < (GROUP + 1) * p.group_size; plane += kThreads) {
    const int channel = plane % p.moments.channels;
    const float scale =
        load_float(p.gamma, channel * p.gamma_stride, kFloat32) * inversesqrt(m2 / count + p.epsilon);
    store_float(p.scale, plane, kFloat32, scale);
    store_float(p.shift, plane, kFloat32,
                load_float(p.beta, channel * p.beta_stride, kFloat32) - mean * scale);
  }
}
