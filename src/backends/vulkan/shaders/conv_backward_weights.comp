#version 460
// The gradient of a convolution's weights, with one weight in each invocation. It is plain, since training
// does not run on Vulkan.
#include "common.glsl"

PARAMETERS(ConvBackwardWeights);
CONSTANT(10, kSourceType);
CONSTANT(11, kGradientType);

int source_position(GradientAxis axis, int position, int tap) {
  return resolve_border(position * axis.stride - axis.before + tap * axis.dilation, axis.source_extent,
                        kConstantBorder);
}

void main() {
  if (ITEM >= p.items) return;
  const Position weight = position_of(ITEM, p.space);  // The axes are input, column, row, output and group.
  const int source_channel = weight.at[4] * p.space.extents[0].value + weight.at[0];
  const int gradient_channel = weight.at[4] * p.space.extents[3].value + weight.at[3];
  float sum = 0;
  for (int batch = 0; batch < p.batch; ++batch) {
    for (int y = 0; y < p.rows.gradient_extent; ++y) {
      for (int x = 0; x < p.columns.gradient_extent; ++x) {
        const ivec3 pixel = ivec3(source_position(p.columns, x, weight.at[1]),
                                  source_position(p.rows, y, weight.at[2]), batch);
        if (min(pixel.x, pixel.y) < 0) continue;
        sum += load_float(p.source.data, offset_of(pixel, source_channel, p.source), kSourceType) *
               load_float(p.gradient.data, offset_of(ivec3(x, y, batch), gradient_channel, p.gradient),
                          kGradientType);
      }
    }
  }
  store_float(p.result, ITEM, kFloat32, sum);
}
