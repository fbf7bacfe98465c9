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
vec2 rescaled(vec2 point, vec2 scale) { return (point + 0.5) * scale - 0.5; }
vec2 matching(Picture picture, vec2 point, Picture other) {
  return rescaled(point, vec2(picture.size) / vec2(other.size));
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

/// Samples a picture of one or two channels.
vec2 bilinear(Picture picture, vec2 point, int channels) {
  const vec2 inside = clamped(picture, point);
  vec2 corners[4];
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const Address address = pixel_address(picture, ivec2(inside) + ivec2(i % 2, i / 2), 4 * channels);
    corners[i] = channels == 2 ? InFloat2(address).v : vec2(InFloat(address).v);
  }
  const vec2 fraction = fract(inside);
  return mix(mix(corners[0], corners[1], fraction.x), mix(corners[2], corners[3], fraction.x), fraction.y);
}

vec2 blurred(Picture picture, vec2 point, int channels) {
  const float kSpread = 0.75;
  vec2 sum = vec2(0);
  [[unroll]] for (int i = 0; i < 4; ++i)
    sum += bilinear(picture, point + (vec2(i % 2, i / 2) * 2 - 1) * kSpread, channels);
  return sum / 4;
}

struct Warp {
  vec4 displacements;  // To the earlier key frame in xy, and to the later in zw.
  float share;
};

struct WarpGrid {
  Picture warps;
  int cell;
  int padding;
};

/// Warps are 20 bytes apart, so their displacements are not aligned as a vec4 is.
POINTERS(Displacements, vec4, 4);

vec2 pixel_of(WarpGrid grid, int index) { return point_of(grid.warps, index) * grid.cell; }

Warp load_warp(WarpGrid grid, ivec2 place) {
  const Address address = pixel_address(grid.warps, place, 20);
  return Warp(InDisplacements(address).v, InFloat(address + 16).v);
}

void store_warp(WarpGrid grid, int index, Warp warp) {
  const Address address = element(grid.warps.pixels, index, 20);
  OutDisplacements(address).v = warp.displacements;
  OutFloat(address + 16).v = warp.share;
}
