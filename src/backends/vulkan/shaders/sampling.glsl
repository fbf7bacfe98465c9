// The `main` of the shaders that compute four channels of one pixel in each invocation. The includer declares
// `p.images` before it, and defines `sample_pixel` after it.

CONSTANT(10, kResultAccess);
CONSTANT(11, kSourceAccess);

vec4 sample_pixel(ivec3 pixel, int channel);

vec4 load_source(ivec3 pixel, int channel) { return load4(p.images.source, pixel, channel, kSourceAccess); }

void main() {
  if (ITEM >= p.images.items) return;
  const Position position = position_of(ITEM, p.images.space);
  const ivec3 pixel = ivec3(position.at[1], position.at[2], position.at[3]);
  const int channel = 4 * position.at[0];
  store4(p.images.result, pixel, channel, kResultAccess, sample_pixel(pixel, channel));
  report_overflow();
}
