#include "passes/optimize.h"

#include "passes/channel_padding.h"
#include "passes/concats.h"
#include "passes/fusion/fusion.h"
#include "passes/relocation.h"
#include "passes/scheduling.h"
#include "passes/source_caches.h"

namespace impasto {
namespace {

/// Runs the fusion passes in order. Work between two convolutions goes into the first one's epilogue if it
/// can, where it is done once for each value, and only otherwise into the second one's prologue.
void fuse_steps(Rewriter& rewriter) {
  fuse_attention(rewriter);
  fuse_channel_attention(rewriter);
  fuse_norm_parameters(rewriter);
  factor_sums_of_squares(rewriter);
  fuse_sampling_grids(rewriter);
  reorder_steps(rewriter);
  fuse_attention(rewriter);  // This matches attention whose scale was a tensor, and has moved to the queries.
  fuse_cosine_attention(rewriter);
  fold_channel_affines(rewriter);
  fuse_token_addressing(rewriter);
  prepare_attention_biases(rewriter);
  split_k_gemms(rewriter);
  fuse_epilogues(rewriter);
  merge_elementwise(rewriter);
  match_activations(rewriter);
  fuse_epilogues(rewriter);  // A diamond such as x * sigmoid(x) is now one step.
  fuse_operand_scales(rewriter);
  fuse_pooling_and_statistics(rewriter);
  collapse_to_scale_shift(rewriter);
  merge_elementwise(rewriter);
  fuse_prologues(rewriter);
  fold_upsampling_into_phases(rewriter);
  fuse_conversions(rewriter);
  rewriter.compact();
  merge_qkv_projections(rewriter);
  write_concats_in_place(rewriter);
}

}  // namespace

void optimize(Program& program, const Target& target, Precision precision, bool fuse,
              const Fp32Nodes& fp32_nodes) {
  mark_fp32_storages(program, fp32_nodes);
  Rewriter rewriter(program, target, precision);
  rewriter.remove_unused();
  if (fuse) fuse_steps(rewriter);
  rewriter.compact();
  expand_concats(program);
  mark_fp32_storages(program, fp32_nodes);  // This marks the storages that fusion has created.
  const bool stores_fp16 = target.stores_fp16(precision);
  if (stores_fp16) store_activations_as_fp16(program, target.fp32_norm_pixel_limit());
  if (!fuse) return;

  if (const int alignment = target.pixel_alignment(precision); alignment > 1) {
    pad_channels(program, target, precision, alignment);
    align_pixels(program, stores_fp16 ? DataType::Float16 : DataType::Float32, alignment);
  }
  Rewriter late_rewriter(program, target, precision);
  fuse_gates(late_rewriter);
  fuse_layer_norms(late_rewriter);
  fuse_hidden_layers(late_rewriter);
  late_rewriter.compact();
  hoist_reductions(program);
  add_source_caches(program, target, precision);
}

}  // namespace impasto
