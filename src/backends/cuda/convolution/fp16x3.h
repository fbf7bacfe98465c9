// Emulates fp32 convolutions on fp16 tensor cores (fp16x3, the analogue of 3xTF32). Each input and each
// weight is split into a high and a low fp16 part, and three of the four products are accumulated, which
// keeps 22 bits. Powers of two scale both operands into the range of fp16.
#pragma once

#include <functional>

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Returns the fp16 convolution of the split operands, with weights and storages that serve only for
/// planning. Returns nothing unless fp16x3 supports the convolution, and that is large enough to repay the
/// pass that splits its input.
std::optional<Convolution> fp16x3_geometry(const Convolution& conv);

/// Returns the shape of a `SourceCache`, which holds the split sources and their maxima.
Shape fp16x3_cache_shape(const Convolution& conv);

/// Makes the kernel for the fp16 convolution of the split operands.
using MakeConvolution = std::function<std::unique_ptr<CudaKernel>(const Convolution&)>;
std::unique_ptr<CudaKernel> make_fp16x3_convolution(const Convolution& conv, const Gpu& gpu,
                                                    const CompileContext& context,
                                                    const MakeConvolution& make_kernel);

}  // namespace impasto::cuda
