// The shaders of this folder port the kernels of backends/builtins, where their methods are explained. A
// parameter block is the C++ struct itself, after the number of work items.
#include "common.glsl"

#define BUILTIN(members)                               \
  layout(binding = 0, scalar) uniform ParameterBlock { \
    int64_t items;                                     \
    members                                            \
  }                                                    \
  p

const float kFarthest = 1e30;

/// `builtins::Image`, of any pixel type.
struct Picture {
  Address pixels;
  ivec2 size;
};

/// A guide is a vec3 of the motion and the depth.
POINTERS(Guide, vec3, 4);

float squared_length(vec2 vector) { return dot(vector, vector); }
vec2 point_of(Picture picture, int index) { return vec2(index % picture.size.x, index / picture.size.x); }
vec2 matching(Picture picture, vec2 point, Picture other) {
  return (point + 0.5) * (vec2(picture.size) / vec2(other.size)) - 0.5;
}
vec2 clamped(Picture picture, vec2 point) {
  return min(mix(vec2(0), point, greaterThan(point, vec2(0))), vec2(picture.size - 1));
}

Address pixel_address(Picture picture, ivec2 place, int bytes) {
  place = clamp(place, ivec2(0), picture.size - 1);
  return element(picture.pixels, place.y * picture.size.x + place.x, bytes);
}

vec3 nearest_guide(Picture guides, vec2 point) {
  return InGuide(pixel_address(guides, ivec2(clamped(guides, point) + 0.5), 12)).v;
}

/// Samples a picture of RGBA or, into all four components, of grey.
vec4 bilinear(Picture picture, vec2 point, bool is_rgba) {
  const vec2 inside = clamped(picture, point);
  vec4 corners[4];
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const Address address = pixel_address(picture, ivec2(inside) + ivec2(i % 2, i / 2), is_rgba ? 16 : 4);
    corners[i] = is_rgba ? InFloat4(address).v : vec4(InFloat(address).v);
  }
  const vec2 fraction = fract(inside);
  return mix(mix(corners[0], corners[1], fraction.x), mix(corners[2], corners[3], fraction.x), fraction.y);
}
