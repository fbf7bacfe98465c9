#version 460
// The Philox generator of graph/random.h. Each invocation makes the four numbers of one counter.
#include "common.glsl"
#include "numbers.glsl"
#include "math.glsl"

PARAMETERS(Random);
FLAG(10, kIsNormal);

void main() {
  if (ITEM >= divide_up(p.count, 4)) return;
  uvec4 x = uvec4(ITEM, 0, InWord2(p.run).v);
  uvec2 key = unpackUint2x32(p.seed);
  [[unroll]] for (int i = 0; i < 7; ++i, key += uvec2(0x9E3779B9u, 0xBB67AE85u)) {
    uvec2 high, low;
    umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), x.xz, high, low);
    x = uvec4(high.y ^ x.y ^ key.x, low.y, high.x ^ x.w ^ key.y, low.x);
  }
  vec4 numbers = vec4(x >> 8) * (1.0 / 16777216);
  if (kIsNormal) {
    const vec4 angles = 6.283185307 * (numbers.yyww - 0.5);
    numbers = sqrt(-2 * log_one_plus(-numbers.xxzz)) * vec4(sine(angles, 0.5).xz, sine(angles, 0).xz).xzyw;
  }
  precise vec4 scaled = numbers * p.scale + p.shift;
  store4(p.result, 4 * ITEM, 1, p.count - 4 * ITEM, kStrided + kFloat32, min(scaled, p.ceiling));
}
