// A source's scale, shift and leaky activation, for four channels.

CONSTANT(44, kFactorAccess);
// These say whether any source has a scale or a shift, and whether any has a leaky activation.
FLAG(48, kHasFactors);
FLAG(49, kHasSlope);
const bool kHasPrologue = kHasFactors || kHasSlope;

struct Prologue {
  vec4 scale;
  vec4 shift;
  float negative_slope;
};

/// Past the last channel, it loads the first ones, so that no branch keeps the loads apart.
vec4 load_factors(Factors factors, int batch, int channel, int count, float absent) {
  if (factors.data == 0) return vec4(absent);
  return load4(factors.data,
               batch * factors.batch_stride + (count > 0 ? channel : 0) * factors.channel_stride,
               factors.channel_stride, max(count, 1), kFactorAccess);
}

Prologue prologue_of(Source source, int batch, int channel, int count) {
  return Prologue(load_factors(source.scale, batch, channel, count, 1),
                  load_factors(source.shift, batch, channel, count, 0), source.negative_slope);
}

vec4 apply_prologue(Prologue prologue, vec4 values) {
  if (kHasFactors) values = values * prologue.scale + prologue.shift;
  return kHasSlope ? mix(values, values * prologue.negative_slope, lessThan(values, vec4(0))) : values;
}
