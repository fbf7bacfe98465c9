// The fusions. Each builds a candidate as plain data, and takes it only if the target accepts it.
#pragma once

#include "passes/editor.h"

namespace impasto {

/// Moves the element-wise steps and pixel shuffles that follow a convolution into its weights or its store.
void fuse_epilogues(Editor& editor);

/// Moves 2 x 2 max pooling and the statistics of instance norm into the store of the convolution before them.
void fuse_pooling_and_statistics(Editor& editor);

/// Merges each element-wise step into the only one that reads it.
void merge_elementwise(Editor& editor);

/// Moves padding, concatenation, nearest upsampling, scales, shifts and leaky activations into the loads of
/// all the steps that read them, or of none.
void fuse_loads(Editor& editor);

/// Rewrites a convolution of an upsampled image as sub-pixel phases of the small one: 3 x 3 becomes 2 x 2.
void fold_upsampling_into_phases(Editor& editor);

}  // namespace impasto
