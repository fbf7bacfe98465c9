// Float32 convolutions on the tensor cores. Each input and each weight is split into a high and a low half,
// and three of the four products are summed, which keeps 22 bits. Powers of two bring both into the range of
// float16.
#pragma once

#include <functional>

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Makes the kernel for the convolution of the halves, or gives null.
using MakeConvolution = std::function<std::unique_ptr<CudaKernel>(const Convolution&)>;

/// Null unless the convolution can run so, and is large enough to repay the pass that splits its input.
std::unique_ptr<CudaKernel> make_split_halves(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context,
                                              const MakeConvolution& make_kernel);

}  // namespace impasto::cuda
