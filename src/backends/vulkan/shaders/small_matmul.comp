#version 460
// A batched GEMM of small matrices, in float32: see small_matmul.h.
#include "common.glsl"

PARAMETERS(SmallMatMul);
CONSTANT(10, kResultAccess);
CONSTANT(11, kLeftAccess);
CONSTANT(12, kRightAccess);
/// Whether an invocation computes four results. It then loads the right operand along those, and not along K.
FLAG(13, kSharesLeft);

void main() {
  if (ITEM >= p.items) return;
  Position position = position_of(ITEM, p.space);
  if (kSharesLeft) position.at[0] *= 4;
  const int count = kSharesLeft ? p.row_length - position.at[0] : 1;
  const int left = offset_of(position, p.left);
  const int right = offset_of(position, p.right);
  vec4 sums = vec4(0);
  for (int k = 0; k < p.k; k += 4) {
    const bvec4 exist = first_of_four(p.k - k);
    const vec4 factors = load4(p.left.data, left + k * p.left_step, p.left_step, p.k - k, kLeftAccess);
    if (kSharesLeft) {
      [[unroll]] for (int i = 0; i < 4; ++i) {
        const vec4 others =
            load4(p.right.data, right + min(k + i, p.k - 1) * p.right_step, 1, count, kRightAccess);
        sums = exist[i] ? sums + factors[i] * others : sums;
      }
    } else {
      const vec4 others = load4(p.right.data, right + k * p.right_step, p.right_step, p.k - k, kRightAccess);
      sums = mix(sums, sums + factors * others, exist);
    }
  }
  if (!kSharesLeft) sums = vec4(sums.x + sums.y + (sums.z + sums.w));
  store4(p.result.data, offset_of(position, p.result), 1, count, kResultAccess, sums);
  report_overflow();
}
