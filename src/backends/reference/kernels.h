// The reference implementation of each primitive.
#pragma once

#include "backends/reference/array.h"
#include "graph/primitives.h"

namespace impasto::reference {

void run(const Convolution& conv, Memory memory);
void run(const ConvBackwardWeights& wgrad, Memory memory);

void run(const Elementwise& map, Memory memory);
void run(const Pad& pad, Memory memory);
void run(const Concat& concat, Memory memory);
void run(const Gather& gather, Memory memory);
void run(const Scatter& scatter, Memory memory);
void run(const OneHot& hot, Memory memory);
void run(const Random& random, Memory memory);

void run(const Reduce& reduce, Memory memory);
void run(const InstanceNormStats& norm, Memory memory);
void run(const TopK& top, Memory memory);
void run(const LayerNorm& norm, Memory memory);
void run(const Softmax& softmax, Memory memory);
void run(const MatMul& matmul, Memory memory);
void run(const Attention& attention, Memory memory);
void run(const ChannelAttention& attention, Memory memory);

void run(const Pool& pool, Memory memory);
void run(const Resample& resample, Memory memory);
void run(const GridSample& sample, Memory memory);

}  // namespace impasto::reference
