#include "passes/optimize.h"

#include "passes/concats.h"
#include "passes/fusion/fusion.h"
#include "passes/relocation.h"

namespace impasto {
namespace {

/// Work between two convolutions goes into the first one's store if it can, where it is done once for each
/// value, and only otherwise into the second one's load.
void fuse_steps(Rewriter& rewriter) {
  fuse_attention(rewriter);
  fuse_channel_attention(rewriter);
  fuse_norm_parameters(rewriter);
  factor_sums_of_squares(rewriter);
  fuse_grids(rewriter);
  reorder_steps(rewriter);
  fuse_attention(rewriter);  // Those whose scale was a tensor, and has moved to the queries.
  fold_channel_affines(rewriter);
  address_tokens(rewriter);
  prepare_attention_biases(rewriter);
  split_long_products(rewriter);
  fuse_epilogues(rewriter);
  merge_elementwise(rewriter);
  name_activations(rewriter);
  fuse_epilogues(rewriter);  // What branched and joined again, as x * sigmoid(x) does, is now one step.
  fuse_pooling_and_statistics(rewriter);
  gather_channel_factors(rewriter);
  merge_elementwise(rewriter);
  fuse_loads(rewriter);
  fold_upsampling_into_phases(rewriter);
  fuse_conversions(rewriter);
  rewriter.compact();
  merge_projections(rewriter);
  write_concats_in_place(rewriter);
}

}  // namespace

void optimize(Program& program, const Target& target, Precision precision, bool fuse, const WideNodes& wide) {
  mark_wide_storages(program, wide);
  Rewriter rewriter(program, target, precision);
  rewriter.remove_unused();
  if (fuse) fuse_steps(rewriter);
  rewriter.compact();
  expand_concats(program);
  mark_wide_storages(program, wide);  // Those that fusion has made.
  const bool has_halves = target.stores_fp16(precision);
  if (has_halves) store_activations_as_fp16(program, target.exact_map_limit());
  if (!fuse) return;

  if (const int alignment = target.pixel_alignment(precision); alignment > 1)
    align_pixels(program, has_halves ? DataType::Float16 : DataType::Float32, alignment);
  Rewriter finisher(program, target, precision);
  fuse_gates(finisher);
  fuse_layer_norms(finisher);
  fuse_hidden_layers(finisher);
  finisher.compact();
}

}  // namespace impasto
