#include "passes/optimize.h"

#include "passes/concats.h"
#include "passes/fusion/fusion.h"
#include "passes/relocation.h"

namespace impasto {
namespace {

/// Work between two convolutions goes into the first one's store if it can, where it is done once for each
/// value, and only otherwise into the second one's load.
void fuse_steps(Editor& editor) {
  fuse_attention(editor);
  fuse_channel_attention(editor);
  fuse_norm_parameters(editor);
  factor_sums_of_squares(editor);
  fuse_grids(editor);
  reorder_steps(editor);
  fuse_attention(editor);  // Those whose scale was a tensor, and has moved to the queries.
  fold_channel_affines(editor);
  address_tokens(editor);
  prepare_attention_biases(editor);
  split_long_products(editor);
  fuse_epilogues(editor);
  merge_elementwise(editor);
  name_activations(editor);
  fuse_epilogues(editor);  // What branched and joined again, as x * sigmoid(x) does, is now one step.
  fuse_pooling_and_statistics(editor);
  gather_channel_factors(editor);
  merge_elementwise(editor);
  fuse_loads(editor);
  fold_upsampling_into_phases(editor);
  fuse_conversions(editor);
  editor.settle();
  merge_projections(editor);
  write_concats_in_place(editor);
}

}  // namespace

void optimize(Program& program, const Target& target, Precision precision, bool fuse, const WideNodes& wide) {
  mark_wide_storages(program, wide);
  Editor editor(program, target, precision);
  editor.remove_unused();
  if (fuse) fuse_steps(editor);
  editor.settle();
  expand_concats(program);
  mark_wide_storages(program, wide);  // Those that fusion has made.
  const bool has_halves = target.stores_halves(precision);
  if (has_halves) store_activations_as_halves(program, target.exact_map_limit());
  if (!fuse) return;

  if (const int alignment = target.pixel_alignment(precision); alignment > 1)
    align_pixels(program, has_halves ? DataType::Float16 : DataType::Float32, alignment);
  Editor finisher(program, target, precision);
  fuse_gates(finisher);
  fuse_layer_norms(finisher);
  fuse_hidden_layers(finisher);
  finisher.settle();
}

}  // namespace impasto
