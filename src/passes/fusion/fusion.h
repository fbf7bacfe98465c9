// The fusions. Each builds a candidate as plain data, and takes it only if the target accepts it.
#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// Makes one step of a product, the scales, biases and masks that follow it, a softmax and a second product.
/// Like the next, it runs while element-wise steps still have one instruction each.
void fuse_attention(Rewriter& rewriter);

/// Splits K where a matrix product has few results and long sums, as channel attention's has over all pixels.
/// The parts run side by side, and a reduction adds them up.
void split_long_products(Rewriter& rewriter);

/// Makes one step of two normalisations, their product, a softmax and a second product.
void fuse_channel_attention(Rewriter& rewriter);

/// Has attention read and write its tokens in place, where steps only cut them into windows, shift them or
/// part their heads.
void address_tokens(Rewriter& rewriter);

/// Lays an attention's constant biases out in rows of consecutive keys, as halves where that is safe, and
/// lets it skip the masks that hide nothing.
void prepare_attention_biases(Rewriter& rewriter);

/// Turns the sum of `(w * s)^2`, for constants `w`, into that of `s^2` times sums of `w^2`, which are
/// constants too. That is the demodulation of StyleGAN2.
void factor_sums_of_squares(Rewriter& rewriter);

/// Has a warp compute its places itself, where they are affine in a flow and a grid.
void fuse_grids(Rewriter& rewriter);

/// Finds GELU, SiLU and Mish in element-wise steps, however they are spelled, and makes each one instruction.
void name_activations(Rewriter& rewriter);

/// Moves the product of a convolution's two halves into it. Like the next two, it runs once types and layouts
/// are final, since targets take these for some only.
void fuse_gates(Rewriter& rewriter);

/// Moves a layer norm into the linear layers that read it.
void fuse_layer_norms(Rewriter& rewriter);

/// Moves a pointwise layer into the only one that reads it, as the hidden layer of an MLP.
void fuse_hidden_layers(Rewriter& rewriter);

/// Makes one layer of those that project the same tokens to queries, keys and values. Their results become
/// slices of one tensor.
void merge_projections(Rewriter& rewriter);

/// Moves only the constant scales and shifts that follow a convolution, such as a linear layer's bias, into
/// its weights.
void fold_channel_affines(Rewriter& rewriter);

/// Moves a layer norm's gain and bias into its step.
void fuse_norm_parameters(Rewriter& rewriter);

/// Moves work to where there is less of it, or where a convolution can take it in: above an enlargement, into
/// the parts of a concatenation, and from a matrix product to its smaller factor.
void reorder_steps(Rewriter& rewriter);

/// Moves the element-wise steps and pixel shuffles that follow a convolution into its weights or its store.
void fuse_epilogues(Rewriter& rewriter);

/// Moves 2 x 2 max pooling and the statistics of instance norm into the store of the convolution before them.
void fuse_pooling_and_statistics(Rewriter& rewriter);

/// Merges each element-wise step into the only one that reads it.
void merge_elementwise(Rewriter& rewriter);

/// Turns any run of sums and products of an image with per-channel numbers into one scale and one shift,
/// where that lets convolutions apply them on load.
void gather_channel_factors(Rewriter& rewriter);

/// Moves padding, concatenation, nearest upsampling, scales, shifts and leaky activations into the loads of
/// all the steps that read them, or of none.
void fuse_loads(Rewriter& rewriter);

/// Lets a pad or a gather read and write a program's float16 inputs and outputs itself, and resampling read
/// or shade bytes.
void fuse_conversions(Rewriter& rewriter);

/// Rewrites a convolution of an upsampled image as sub-pixel phases of the small one: 3 x 3 becomes 2 x 2.
void fold_upsampling_into_phases(Rewriter& rewriter);

}  // namespace impasto
