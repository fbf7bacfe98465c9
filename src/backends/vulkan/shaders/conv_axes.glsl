// The geometry of a convolution's taps.
CONSTANT(50, kRowTaps);
CONSTANT(51, kRowStride);
CONSTANT(52, kRowDilation);
CONSTANT(53, kColumnTaps);
CONSTANT(54, kColumnStride);
CONSTANT(55, kColumnDilation);
CONSTANT(56, kBorder);
FLAG(57, kHasPixelFactors);

/// Returns the source pixel that a position reads. A coordinate is -1 where that is zero padding.
ivec3 source_pixel(ivec2 position) {
  return ivec3(resolve_border(position.x, p.source_columns, kBorder),
               resolve_border(position.y, p.source_rows, kBorder), tile_corner.z);
}

bool is_padding(ivec3 pixel) { return kBorder == kConstantBorder && (pixel.x | pixel.y) < 0; }

vec4 apply_pixel_factors(ivec3 pixel, vec4 values) {
  if (!kHasPixelFactors) return values;
  const int index = (pixel.z * p.source_rows + pixel.y) * p.source_columns + pixel.x;
  const vec2 factors = InFloat2(element(p.pixel_factors, index, 8)).v;
  return values * factors.x + factors.y;
}
