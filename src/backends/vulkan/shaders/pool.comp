#version 460
#include "common.glsl"

PARAMETERS(Pool);
FLAG(12, kIsMax);
#include "sampling.glsl"

/// Returns the first position and the number of one result's taps that lie in `[begin, end)`.
ivec2 taps_within(PoolAxis axis, int result, int begin, int end) {
  const int start = result * axis.stride + axis.origin;
  const ivec2 before =
      min((max(ivec2(begin, end) - start, 0) + axis.dilation - 1) / axis.dilation, axis.taps);
  return ivec2(start + before.x * axis.dilation, before.y - before.x);
}

int counted_taps(PoolAxis axis, int result) {
  return taps_within(axis, result, axis.counted_begin, axis.counted_end).y;
}

vec4 sample_pixel(ivec3 pixel, int channel) {
  const ivec2 rows = taps_within(p.rows, pixel.y, 0, p.rows.extent);
  const ivec2 columns = taps_within(p.columns, pixel.x, 0, p.columns.extent);
  vec4 total = vec4(kIsMax ? -INFINITY : 0);
  for (int y = 0; y < rows.y; ++y) {
    vec4 row_total = vec4(kIsMax ? -INFINITY : 0);
    for (int x = 0; x < columns.y; ++x) {
      const vec4 values = load_source(
          ivec3(columns.x + x * p.columns.dilation, rows.x + y * p.rows.dilation, pixel.z), channel);
      row_total = kIsMax ? max(row_total, values) : row_total + values;
    }
    total = kIsMax ? max(total, row_total) : total + row_total;
  }
  return kIsMax ? total : total / (float(counted_taps(p.rows, pixel.y)) * counted_taps(p.columns, pixel.x));
}
