// The factories that compile each primitive into a kernel for the current GPU.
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
std::unique_ptr<Kernel> make_kernel(const MatMul& matmul);
/// Returns null unless the GEMM is a `SmallMatMul`.
std::unique_ptr<Kernel> make_small_matmul(const MatMul& matmul);
std::unique_ptr<Kernel> make_kernel(const Pool& pool);
std::unique_ptr<Kernel> make_kernel(const Resample& resample);
std::unique_ptr<Kernel> make_kernel(const GridSample& sample);

/// Makes a fused attention kernel that runs on the tensor cores.
std::unique_ptr<Kernel> make_attention(const Attention& attention, const Gpu& gpu,
                                       const CompileContext& context);
bool fits_attention_kernel(const Attention& attention, Precision precision);
std::unique_ptr<Kernel> make_attention(const ChannelAttention& attention, const Gpu& gpu,
                                       Precision precision);
bool fits_attention_kernel(const ChannelAttention& attention);

/// Makes a copy between views of one shape, whose types are equal or else float32 and float16.
std::unique_ptr<CudaKernel> make_copy(const View& from, const View& to);
/// Makes a copy between planar and interleaved images of a few channels. Returns null unless the views are
/// such a pair, and both consist of aligned vectors.
std::unique_ptr<CudaKernel> make_interleave(const View& from, const View& to);
/// Makes a transpose through shared memory. Returns null unless the views have different innermost axes and
/// the detour pays off.
std::unique_ptr<CudaKernel> make_transpose(const View& from, const View& to);

std::unique_ptr<CudaKernel> make_fp32_convolution(const Convolution& conv, const Gpu& gpu,
                                                  const CompileContext& context);
/// Makes a convolution with one warp for each output element. Returns null unless there are few enough of
/// those.
std::unique_ptr<CudaKernel> make_dot_products(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context);

/// Makes the weight gradient (wgrad) kernel, which uses the tensor cores if the precision is fp16.
std::unique_ptr<Kernel> make_conv_backward_weights(const ConvBackwardWeights& wgrad, const Gpu& gpu,
                                                   Precision precision);

bool fits_elementwise_kernel(const Elementwise& map);
bool fits_resample_kernel(const Resample& resample);

/// Gets the attributes of an empty kernel, which tell which of this build's architectures the driver chose
/// for the current GPU. The kernel's maximum block size is `kWgmmaProbeThreads` if that is sm_90a.
cudaError_t probe_kernels(cudaFuncAttributes& attributes);
constexpr int kWgmmaProbeThreads = 128;

}  // namespace impasto::cuda
