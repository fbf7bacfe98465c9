#version 460
// Softmax and layer norm along the last axis. A row is gone through three times: in registers if it fits, and
// else from the cache.
#include "common.glsl"
#include "lanes.glsl"

PARAMETERS(Rows);
CONSTANT(10, kResultAccess);
CONSTANT(11, kSourceAccess);
FLAG(12, kIsSoftmax);
FLAG(13, kCenters);
FLAG(17, kKeepsMean);
/// Whether a row's result is only the scale and the shift that normalise it.
FLAG(14, kWritesFactors);

/// The number of invocations that share a row, which is a power of two.
CONSTANT(15, kLanes);
/// The number of quads that a lane keeps in registers, or 0.
CONSTANT(16, kKeptQuads);

int row_start;
int first;
vec4 kept[kKeptQuads + 1];

int place_of(int quad) { return first + quad * kLanes * 4; }

vec4 load_quad(int quad) {
  const int at = min(place_of(quad), (p.row_length - 1) & ~3);
  return load4(p.source.data, row_start + at * p.source_stride, p.source_stride, p.row_length - at,
               kSourceAccess);
}

vec4 quad_or(int quad, float filler) {
  return mix(vec4(filler), kKeptQuads > 0 ? kept[quad] : load_quad(quad),
             first_of_four(p.row_length - place_of(quad)));
}

void main() {
  const int row_index = GROUP * (kThreads / kLanes) + udiv(THREAD, kLanes);
  const Position row = position_of(min(row_index, p.rows - 1), p.space);
  const int quads = kKeptQuads > 0 ? kKeptQuads : divide_up(p.row_length, kLanes * 4);
  first = umod(THREAD, kLanes) * 4;
  row_start = offset_of(row, p.source);
  [[unroll]] for (int i = 0; i < kKeptQuads; ++i)
    kept[i] = load_quad(i);

  // The centre is a softmax's maximum, or a layer norm's mean.
  float centre = 0;
  if (kIsSoftmax) {
    vec4 highest = vec4(-INFINITY);
    [[unroll]] for (int i = 0; i < quads; ++i)
      highest = max(highest, quad_or(i, -INFINITY));
    centre = across_lanes(max(max(highest.x, highest.y), max(highest.z, highest.w)), kLanes, true);
  } else if (kCenters) {
    vec4 sums = vec4(0);
    [[unroll]] for (int i = 0; i < quads; ++i)
      sums += quad_or(i, 0);
    centre = across_lanes(sum_of(sums), kLanes, false) / p.row_length;
  }

  vec4 sums = vec4(0);
  [[unroll]] for (int i = 0; i < quads; ++i) {
    const vec4 centred = quad_or(i, kIsSoftmax ? -INFINITY : centre) - centre;
    sums += kIsSoftmax ? exp(centred) : centred * centred;
  }
  const float total = across_lanes(sum_of(sums), kLanes, false);
  const float factor = kIsSoftmax ? 1 / total : inversesqrt(total / p.row_length + p.epsilon);
  if (row_index >= p.rows) return;
  if (kKeepsMean) centre = 0;

  const int result_start = offset_of(row, p.result);
  if (kWritesFactors) {
    if (first == 0) OutFloat2(element(p.result.data, result_start, 4)).v = vec2(factor, -centre * factor);
    return;
  }
  [[unroll]] for (int i = 0; i < quads; ++i) {
    const int at = place_of(i);
    const int count = p.row_length - at;
    if (count <= 0) continue;
    const vec4 centred = quad_or(i, 0) - centre;
    vec4 values = (kIsSoftmax ? exp(centred) : centred) * factor;
    if (!kIsSoftmax && p.gain != 0) values *= load4(p.gain, at, 1, count, kStrided + kFloat32);
    if (!kIsSoftmax && p.bias != 0) values += load4(p.bias, at, 1, count, kStrided + kFloat32);
    store4(p.result.data, result_start + at * p.result_stride, p.result_stride, count, kResultAccess, values);
  }
  report_overflow();
}
