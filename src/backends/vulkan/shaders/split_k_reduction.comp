#version 460
// Adds up the partial sums of a split-K convolution, in a fixed order, and runs its epilogue.
#include "common.glsl"
#include "conv_tile.glsl"

/// The number of splits whose loads are in flight together. It divides their number.
CONSTANT(60, kSplitsInFlight);

const int kBandQuads = kBandPixels * kN / 4;
const int kOwnQuads = (kBandQuads + kThreads - 1) / kThreads;

void write_band(int first) {
  vec4 sums[kOwnQuads];
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i)
    sums[i] = vec4(0);
  [[dont_unroll]] for (int split = 0; split < p.splits.value; split += kSplitsInFlight) {
    const Address band =
        element(p.partial_sums, ((GROUP * p.splits.value + split) * kM + first) * (kN / 4), 16);
    [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
      const Address parts = element(band, min(i * kThreads + THREAD, kBandQuads - 1), 16);
      [[unroll]] for (int part = 0; part < kSplitsInFlight; ++part)
        sums[i] += InFloat4(parts + part * kM * kN * 4).v;
    }
  }
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
    const int quad = i * kThreads + THREAD;
    if (kBandQuads % kThreads == 0 || quad < kBandQuads)
      tile[udiv(quad, kN / 4) * kResultPitch + umod(quad, kN / 4)] = floatBitsToUint(sums[i]);
  }
}

void main() {
  locate_tile(GROUP);
  begin_epilogue();
  run_epilogue();
}
