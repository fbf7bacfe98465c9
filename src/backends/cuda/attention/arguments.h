// What the two kernels for attention over tokens share on the host.
#pragma once

#include "backends/cuda/attention/tokens.h"
#include "backends/cuda/gpu.h"

namespace impasto::cuda {

struct AttentionArguments {
  AttentionArguments(const Dispatch& dispatch, const Attention& attention);

  BatchSpace batch;
  TokensRef output;
  TokensRef queries;
  TokensRef keys;
  TokensRef values;
  MatricesRef biases[Attention::kMaxBiases];
  int bias_count;
  BatchRef mask_flags;
  BatchRef temperature;  ///< Only cosine attention has it.
  float min_length = 0;
  float scale;
  float inverse_scale;
  bool zeroes_nan;
  OverflowFlag overflow;
};

int head_dim_of(const Attention& attention);
MatrixBatch batch_of(const Attention& attention);

/// Whether the first bias is a table of constants that an MMA can add to the unscaled scores.
bool has_table(const Attention& attention, const Program& program);

/// Makes the kernel for windows of few keys and small heads. Returns null unless the attention is such.
std::unique_ptr<Kernel> make_window_attention(const Attention& attention, const Gpu& gpu,
                                              const CompileContext& context);

}  // namespace impasto::cuda
