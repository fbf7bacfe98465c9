#version 460
#include "common.glsl"

PARAMETERS(GridSample);
#include "sampling.glsl"

struct Taps {
  ivec2 positions;
  vec2 weights;
};

/// Follows `SampleAxis::taps`. The arithmetic is `precise`, so that a tie falls as it does on the host.
Taps taps_of(SampleAxis axis, ivec3 pixel) {
  precise float place = axis.offset;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    if (i < axis.term_count)
      place +=
          axis.factors[i] * load_float(axis.terms[i].data, offset_of(pixel, 0, axis.terms[i]), axis.types[i]);
  }
  const float last = axis.extent - 1;
  precise float centre = (place + 1) * (axis.span * 0.5) - axis.margin;
  if (axis.is_nearest != 0) centre = roundEven(centre);
  if (axis.mirrors != 0) {
    const float period = 2 * axis.span;
    precise float folded = centre + axis.margin - floor((centre + axis.margin) / period) * period;
    centre = abs(min(folded, period - folded)) - axis.margin;
  }
  centre = centre > -axis.fringe ? min(centre, last + axis.fringe) : -axis.fringe;
  const vec2 ends = vec2(floor(centre), ceil(centre));
  const vec2 weights = vec2(1 - (centre - ends.x), centre - ends.x);
  return Taps(ivec2(clamp(ends, 0, last)),
              mix(weights, vec2(0), bvec2(ends.x < 0 || ends.x > last, ends.y > last)));
}

vec4 sample_pixel(ivec3 pixel, int channel) {
  const Taps across = taps_of(p.columns, pixel);
  const Taps down = taps_of(p.rows, pixel);
  vec4 sums = vec4(0);
  [[unroll]] for (int y = 0; y < 2; ++y) {
    [[unroll]] for (int x = 0; x < 2; ++x)
      sums += down.weights[y] * across.weights[x] *
              load_source(ivec3(across.positions[x], down.positions[y], pixel.z), channel);
  }
  return sums;
}
