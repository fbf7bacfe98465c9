#version 460
// Softmax and layer norm along the last axis. A row is read three times, the last two from the cache.
#include "common.glsl"
#include "lanes.glsl"

PARAMETERS(Rows);
CONSTANT(10, kResultAccess);
CONSTANT(11, kSourceAccess);
FLAG(12, kIsSoftmax);
FLAG(13, kCenters);
/// Whether the result is only each row's mean and reciprocal deviation, for a convolution's prologue.
FLAG(14, kWritesMoments);

int row_start;

vec4 load_row(int at, float filler) {
  const vec4 values = load4(p.source.data, row_start + at * p.source_stride, p.source_stride,
                            p.row_length - at, kSourceAccess);
  return mix(vec4(filler), values, first_of_four(p.row_length - at));
}

void main() {
  const int row_index = GROUP * (kThreads / p.lanes) + udiv(THREAD, p.lanes);
  const Position row = position_of(min(row_index, p.rows - 1), p.space);
  const int first = umod(THREAD, p.lanes) * 4;
  const int step = p.lanes * 4;
  row_start = offset_of(row, p.source);

  // The centre is a softmax's maximum, or a layer norm's mean.
  float centre = 0;
  if (kIsSoftmax) {
    vec4 highest = vec4(-INFINITY);
    for (int at = first; at < p.row_length; at += step) highest = max(highest, load_row(at, -INFINITY));
    centre = across_lanes(max(max(highest.x, highest.y), max(highest.z, highest.w)), p.lanes, true);
  } else if (kCenters) {
    vec4 sums = vec4(0);
    for (int at = first; at < p.row_length; at += step) sums += load_row(at, 0);
    centre = across_lanes(sum_of(sums), p.lanes, false) / p.row_length;
  }

  vec4 sums = vec4(0);
  for (int at = first; at < p.row_length; at += step) {
    const vec4 centred = load_row(at, kIsSoftmax ? -INFINITY : centre) - centre;
    sums += kIsSoftmax ? exp(centred) : centred * centred;
  }
  const float total = across_lanes(sum_of(sums), p.lanes, false);
  const float factor = kIsSoftmax ? 1 / total : inversesqrt(total / p.row_length + p.epsilon);
  if (row_index >= p.rows) return;

  const int result_start = offset_of(row, p.result);
  if (kWritesMoments) {
    if (first == 0) OutFloat2(element(p.result.data, result_start, 4)).v = vec2(centre, factor);
    return;
  }
  for (int at = first; at < p.row_length; at += step) {
    const int count = p.row_length - at;
    const vec4 centred = load_row(at, 0) - centre;
    vec4 values = (kIsSoftmax ? exp(centred) : centred) * factor;
    if (!kIsSoftmax && p.gain != 0) values *= load4(p.gain, at, 1, count, kStrided + kFloat32);
    if (!kIsSoftmax && p.bias != 0) values += load4(p.bias, at, 1, count, kStrided + kFloat32);
    store4(p.result.data, result_start + at * p.result_stride, p.result_stride, count, kResultAccess, values);
  }
  report_overflow();
}
