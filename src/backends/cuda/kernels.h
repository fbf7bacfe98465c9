// One function for each primitive, which makes its kernel on the current GPU.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

std::unique_ptr<Kernel> make_kernel(const Elementwise& map);
std::unique_ptr<Kernel> make_kernel(const Pad& pad);
std::unique_ptr<Kernel> make_kernel(const Gather& gather);
std::unique_ptr<Kernel> make_kernel(const Reduce& reduce);
std::unique_ptr<Kernel> make_kernel(const Normalize& norm);
std::unique_ptr<Kernel> make_kernel(const Softmax& softmax);
std::unique_ptr<Kernel> make_kernel(const MatMul& product);
std::unique_ptr<Kernel> make_kernel(const Pool& pool);
std::unique_ptr<Kernel> make_kernel(const Resample& resample);

std::unique_ptr<Kernel> make_fp32_convolution(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context);

bool fits_elementwise_kernel(const Elementwise& map);

/// The attributes of a kernel that does nothing. They tell which of this build's code the driver chose for
/// the current GPU: it takes `kWgmmaProbeThreads` threads if that is the code with Hopper's own instructions.
cudaError_t probe_kernels(cudaFuncAttributes& attributes);
constexpr int kWgmmaProbeThreads = 128;

}  // namespace impasto::cuda
