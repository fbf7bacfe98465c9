#pragma once

#include "backends/cuda/convolution/device_weights.h"

namespace impasto::cuda {

bool fits_depthwise(const Convolution& conv);
std::unique_ptr<CudaKernel> make_depthwise(const Convolution& conv, const Gpu& gpu,
                                           const CompileContext& context);

/// Whether a convolution that `fits_depthwise` has the kernel for 3x3 taps in fp16. Only that fuses a layer
/// norm.
bool fits_depthwise_3x3(const Convolution& conv);
std::unique_ptr<CudaKernel> make_depthwise_3x3(const Convolution& conv, const Gpu& gpu,
                                               const CompileContext& context);

/// Returns the weights of both kernels, as float32 [tap column, tap row, channel].
DeviceWeights depthwise_weights(const Convolution& conv, const Gpu& gpu, const CompileContext& context);

}  // namespace impasto::cuda
