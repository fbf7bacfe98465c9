// One function for each primitive, which makes its kernel on the current GPU.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

std::unique_ptr<Kernel> make_kernel(const Elementwise& map);
std::unique_ptr<Kernel> make_kernel(const Pad& pad);
std::unique_ptr<Kernel> make_kernel(const Gather& gather);
std::unique_ptr<Kernel> make_kernel(const Scatter& scatter);
std::unique_ptr<Kernel> make_kernel(const OneHot& hot);
std::unique_ptr<Kernel> make_kernel(const TopK& top);
std::unique_ptr<Kernel> make_kernel(const Random& random);
std::unique_ptr<Kernel> make_kernel(const Reduce& reduce);
std::unique_ptr<Kernel> make_kernel(const InstanceNormStats& norm);
std::unique_ptr<Kernel> make_kernel(const LayerNorm& norm);
std::unique_ptr<Kernel> make_kernel(const Softmax& softmax);
std::unique_ptr<Kernel> make_kernel(const MatMul& product);
std::unique_ptr<Kernel> make_kernel(const Pool& pool);
std::unique_ptr<Kernel> make_kernel(const Resample& resample);
std::unique_ptr<Kernel> make_kernel(const GridSample& warp);

/// On the tensor cores, in float16.
std::unique_ptr<Kernel> make_attention(const Attention& attention, const Gpu& gpu, Precision precision);
bool fits_attention_kernel(const Attention& attention, Precision precision);
std::unique_ptr<Kernel> make_attention(const ChannelAttention& attention, const Gpu& gpu);
bool fits_attention_kernel(const ChannelAttention& attention);

/// Between views of one shape, whose types are equal or else float32 and float16.
std::unique_ptr<CudaKernel> make_copy(const View& from, const View& to);
/// Null unless one view is planes and the other pixels of a few channels, both in aligned vectors.
std::unique_ptr<CudaKernel> make_interleave(const View& from, const View& to);
/// Null unless the views lie along different axes, and going through shared memory pays.
std::unique_ptr<CudaKernel> make_transpose(const View& from, const View& to);

std::unique_ptr<CudaKernel> make_fp32_convolution(const Convolution& conv, const Gpu& gpu,
                                                  const CompileContext& context);
/// Null unless the convolution has so few results that a warp can take each.
std::unique_ptr<CudaKernel> make_dot_products(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context);

/// On the tensor cores if the precision is fp16.
std::unique_ptr<Kernel> make_conv_backward_weights(const ConvBackwardWeights& sums, const Gpu& gpu,
                                                   Precision precision);

bool fits_elementwise_kernel(const Elementwise& map);
bool fits_resample_kernel(const Resample& resample);

/// The attributes of a kernel that does nothing. They tell which of this build's code the driver chose for
/// the current GPU: it takes `kWgmmaProbeThreads` threads if that is the code with Hopper's own instructions.
cudaError_t probe_kernels(cudaFuncAttributes& attributes);
constexpr int kWgmmaProbeThreads = 128;

}  // namespace impasto::cuda
