// The fusion passes. Each builds a candidate primitive, and keeps it only if the target accepts it.
#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// Fuses a GEMM, the scales, biases and masks after it, a softmax and a second GEMM into one `Attention`. It
/// must run while element-wise steps still have one instruction each.
void fuse_attention(Rewriter& rewriter);

/// Fuses the L2 normalisation of an attention's queries and keys into it, with any scale for each head. It
/// must run while element-wise steps still have one instruction each.
void fuse_cosine_attention(Rewriter& rewriter);

/// Applies split-K to GEMMs with few outputs and a long K, such as channel attention's over all pixels. The
/// splits run in parallel as a batch, and a reduction adds them up.
void split_k_gemms(Rewriter& rewriter);

/// Fuses two L2 normalisations, their GEMM, a softmax and a second GEMM into one `ChannelAttention`. It must
/// run while element-wise steps still have one instruction each.
void fuse_channel_attention(Rewriter& rewriter);

/// Makes attention read and write its tokens in place, where the steps around it only partition them into
/// windows, shift them or split their heads.
void fuse_token_addressing(Rewriter& rewriter);

/// Stores attention's constant biases with contiguous keys, as fp16 where that is safe, and flags the
/// all-zero masks that it can skip.
void prepare_attention_biases(Rewriter& rewriter);

/// Rewrites the sum of `(w * s)^2`, for constants `w`, as that of `s^2` times sums of `w^2`, which are
/// constants too. That is StyleGAN2's demodulation.
void factor_sums_of_squares(Rewriter& rewriter);

/// Makes a `GridSample` compute its own coordinates, where they are affine in a flow and a base grid.
void fuse_sampling_grids(Rewriter& rewriter);

/// Matches decomposed GELU, SiLU and Mish in element-wise steps, and replaces each with one instruction.
void match_activations(Rewriter& rewriter);

/// Fuses a gated linear unit, the product of the two halves of a convolution's channels, into the
/// convolution. This and the next two passes run once types and layouts are final, since targets accept these
/// fusions only for some.
void fuse_gates(Rewriter& rewriter);

/// Fuses a layer norm into the linear or depthwise layers that read it.
void fuse_layer_norms(Rewriter& rewriter);

/// Fuses a pointwise layer into its only reader, as the hidden layer of an MLP. An MLP that computes
/// spatial attention also takes in the step that applies it.
void fuse_hidden_layers(Rewriter& rewriter);

/// Merges the Q, K and V projections of the same tokens into one layer. Their results become slices of one
/// tensor.
void merge_qkv_projections(Rewriter& rewriter);

/// Folds the constant scales and shifts after a convolution, such as a linear layer's bias, into its weights.
/// It fuses nothing else.
void fold_channel_affines(Rewriter& rewriter);

/// Fuses the gamma and beta that follow a layer norm into it.
void fuse_norm_parameters(Rewriter& rewriter);

/// Reorders steps to do less work, or to let a convolution absorb it: it moves work before an upsampling,
/// into the parts of a concatenation, and from a GEMM's output to its smaller operand.
void reorder_steps(Rewriter& rewriter);

/// Fuses the element-wise steps and pixel shuffles after a convolution into its weights or its epilogue.
void fuse_epilogues(Rewriter& rewriter);

/// Fuses the per-channel scale of a residual, as after a squeeze-and-excite branch, into the epilogue that
/// adds it.
void fuse_operand_scales(Rewriter& rewriter);

/// Fuses 2 x 2 max pooling and instance norm statistics into the epilogue of the convolution before them.
void fuse_pooling_and_statistics(Rewriter& rewriter);

/// Merges each element-wise step into its only reader.
void merge_elementwise(Rewriter& rewriter);

/// Collapses any chain of per-channel additions and multiplications into one scale and one shift, where
/// convolutions can then apply them in their prologue.
void collapse_to_scale_shift(Rewriter& rewriter);

/// Fuses padding, concatenation, nearest upsampling, scales, shifts and leaky ReLUs into the prologues of
/// their readers. A step is fused into all of its readers or into none.
void fuse_prologues(Rewriter& rewriter);

/// Lets a pad or a gather read and write a program's fp16 inputs and outputs directly. Also lets resampling
/// read uint8, and absorb `impasto.Shade`.
void fuse_conversions(Rewriter& rewriter);

/// Rewrites a convolution of an upsampled image in polyphase (sub-pixel) form on the small image: 3 x 3
/// becomes 2 x 2.
void fold_upsampling_into_phases(Rewriter& rewriter);

}  // namespace impasto
