#version 460
// The last pass of an instance norm. A workgroup merges the moments of one channel into a scale and a shift.
#include "common.glsl"
#include "lanes.glsl"

PARAMETERS(NormFactors);

vec4 moments_of(int part) { return InFloat4(element(p.moments.data, GROUP * p.moments.parts + part, 16)).v; }

void main() {
  const float pivot = moments_of(0).y;
  float count = 0;
  float sum = 0;
  for (int part = THREAD; part < p.moments.parts; part += kThreads) {
    const vec4 moments = moments_of(part);
    count += moments.x;
    sum += moments.x * (moments.y - pivot);
  }
  count = across_lanes(count, kThreads, false);
  const float mean = pivot + across_lanes(sum, kThreads, false) / count;
  float m2 = 0;
  for (int part = THREAD; part < p.moments.parts; part += kThreads) {
    const vec4 moments = moments_of(part);
    m2 += moments.z + moments.x * (moments.y - mean) * (moments.y - mean);
  }
  m2 = across_lanes(m2, kThreads, false);
  if (THREAD != 0) return;
  const int channel = GROUP % p.moments.channels;
  const float scale =
      load_float(p.gamma, channel * p.gamma_stride, kFloat32) * inversesqrt(m2 / count + p.epsilon);
  store_float(p.scale, GROUP, kFloat32, scale);
  store_float(p.shift, GROUP, kFloat32, load_float(p.beta, channel * p.beta_stride, kFloat32) - mean * scale);
}
