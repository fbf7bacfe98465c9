#version 460
// Adds up the partial sums of a split-K convolution, in a fixed order, and runs its epilogue.
#include "common.glsl"
#include "conv_tile.glsl"

void main() {
  locate_tile(GROUP);
  begin_epilogue();
  for (int first = 0; first < kM; first += kBandPixels) {
    barrier();
    for (int item = THREAD; item < kBandPixels * kN / 4; item += kThreads) {
      const Address parts =
          element(p.partial_sums, (GROUP * p.splits.value * kM + first) * (kN / 4) + item, 16);
      vec4 sum = vec4(0);
      // Four loads are in flight at once. The host makes the number of splits a multiple of four.
      for (int split = 0; split < p.splits.value; split += 4) {
        [[unroll]] for (int i = 0; i < 4; ++i)
          sum += InFloat4(element(parts, split + i, kM * kN * 4)).v;
      }
      tile[udiv(item, kN / 4) * kResultPitch + umod(item, kN / 4)] = floatBitsToUint(sum);
    }
    barrier();
    finish_band(first);
  }
  end_epilogue();
}
