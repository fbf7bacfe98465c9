#version 460
// A narrow MLP as a back-to-back GEMM. A unit keeps the inputs and the results of its pixels in registers,
// and multiplies each step of the hidden layer into the results at once.
#include "common.glsl"
#include "mlp_layers.glsl"

const int kHalves = kHasHiddenGate ? 2 : 1;

void main() {
  locate_tile(GROUP);
  begin_patches();
  fetch_patch(0);
  begin_epilogue();
  commit_patch();
  barrier();
  load_inputs();
  if (kHasLayerNorm) {
    finish_layer_norm();
    barrier();
    load_scales();
  }

  clear_sums();
  int step = 0;
  do {
    [[unroll]] for (int slot = 0; slot < kHalves; ++slot) {
      begin_hidden(slot, step * kHalves + slot);
      multiply_inputs(slot, step * kHalves + slot, 0, 1);
      finish_hidden(slot, step * kHalves + slot);
    }
    activate(0);
    multiply_hidden(0, step);
  } while (++step < p.stages);
  finish_layers();
  run_epilogue();
}
