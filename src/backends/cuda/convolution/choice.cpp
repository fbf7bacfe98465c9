#include "backends/cuda/convolution/choice.h"

#include "backends/cuda/convolution/depthwise.h"
#include "backends/cuda/convolution/thin_sources.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/tensor_convolution.h"

namespace impasto::cuda {
namespace {

/// Hopper's own kernel, unless the portable one is estimated to be faster, as it is where it splits K.
std::optional<hopper::GemmPlan> preferred_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<hopper::GemmPlan> plan = hopper::plan_gemm(conv, gpu);
  if (plan && !conv.gate && !conv.layer_norm && estimate_tensor_cycles(conv, gpu) < plan->schedule.cycles)
    plan.reset();
  return plan;
}

std::unique_ptr<CudaKernel> make_on_tensor_cores(const Convolution& conv, const Gpu& gpu,
                                                 const CompileContext& context) {
  std::optional<JoinedSources> joined = join_thin_sources(conv, context.program);
  const std::optional<hopper::GemmPlan> plan = preferred_gemm(joined ? joined->conv : conv, gpu);
  if (!plan && joined && joined->parts.size() == 1) joined.reset();  // The portable kernel stages it as well.
  std::unique_ptr<CudaKernel> kernel =
      plan ? hopper::make_gemm_convolution(*plan, gpu, context)
           : make_tensor_convolution(joined ? joined->conv : conv, gpu, context);
  return joined ? with_joined_sources(std::move(*joined), std::move(kernel)) : std::move(kernel);
}

}  // namespace

bool accepts_convolution(const Convolution& conv, const Gpu& gpu, Precision precision) {
  if (!fits_arguments(conv)) return false;
  if (conv.gate || conv.layer_norm)
    return precision == Precision::Fp16 &&
           (conv.groups > 1 ? fits_depthwise(conv) : hopper::plan_gemm(conv, gpu).has_value());
  return precision == Precision::Fp16 ? fits_tensor_convolution(conv) : !conv.max_pool && !conv.norm;
}

std::unique_ptr<CudaKernel> make_convolution(const Convolution& conv, const Gpu& gpu,
                                             const CompileContext& context) {
  if (fits_depthwise(conv)) return make_depthwise(conv, gpu, context);
  if (std::unique_ptr<CudaKernel> kernel = make_dot_products(conv, gpu, context)) return kernel;
  return context.precision == Precision::Fp16 ? make_on_tensor_cores(conv, gpu, context)
                                              : make_fp32_convolution(conv, gpu, context);
}

}  // namespace impasto::cuda
