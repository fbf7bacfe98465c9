// Emulates fp32 convolutions on fp16 tensor cores (fp16x3, the analogue of 3xTF32). Each input and each
// weight is split into a high and a low fp16 part, and three of the four products are accumulated, which
// keeps 22 bits. Powers of two scale both operands into the range of fp16.
#pragma once

#include <functional>

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Makes the kernel for the fp16 convolution of the split operands, or returns null.
using MakeConvolution = std::function<std::unique_ptr<CudaKernel>(const Convolution&)>;

/// Returns null unless fp16x3 supports the convolution, and that is large enough to repay the pass that
/// splits its input.
std::unique_ptr<CudaKernel> make_fp16x3_convolution(const Convolution& conv, const Gpu& gpu,
                                                    const CompileContext& context,
                                                    const MakeConvolution& make_kernel);

}  // namespace impasto::cuda
