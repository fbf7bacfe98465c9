#version 460
// A bottleneck as a back-to-back GEMM. A unit keeps the whole hidden layer of its pixels, while first the
// chunks of the inputs and then the tiles of the results stream past it.
#include "common.glsl"
#include "mlp_layers.glsl"

void main() {
  const int chunks = divide_up(p.sources[0].image.channels, 8 * kChunkVectors);
  locate_tile(GROUP);
  begin_patches();
  fetch_patch(0);
  [[unroll]] for (int step = 0; step < kActiveSlots; ++step)
    begin_hidden(step, step);
  int chunk = 0;
  do {
    barrier();
    commit_patch();
    barrier();
    if (chunk + 1 < chunks) fetch_patch(chunk + 1);
    load_inputs();
    [[unroll]] for (int step = 0; step < kActiveSlots; ++step)
      multiply_inputs(step, step, chunk, chunks);
  } while (++chunk < chunks);
  [[unroll]] for (int step = 0; step < kActiveSlots; ++step) {
    finish_hidden(step, step);
    activate(step);
  }

  do {
    begin_epilogue();
    clear_sums();
    [[unroll]] for (int step = 0; step < kActiveSlots; ++step)
      multiply_hidden(step, step);
    finish_layers();
    run_epilogue();
  } while (++n_tile * kN < p.result.channels);
}
