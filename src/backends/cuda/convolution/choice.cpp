#include "backends/cuda/convolution/choice.h"

#include <cmath>

#include "backends/cuda/convolution/depthwise.h"
#include "backends/cuda/convolution/split_halves.h"
#include "backends/cuda/convolution/thin_sources.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/restate.h"
#include "backends/cuda/tensor_cores/tensor_convolution.h"

namespace impasto::cuda {
namespace {

/// Hopper's own kernel, unless the portable one is estimated to be faster, as it is where it splits K.
std::optional<hopper::GemmPlan> preferred_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<hopper::GemmPlan> plan = hopper::plan_gemm(conv, gpu);
  if (!plan || conv.gate || conv.layer_norm) return plan;
  const bool fills_gpu = plan->schedule.items() >= gpu.multiprocessors;
  if (fills_gpu && conv.output.type == DataType::Float16) return plan;
  const double portable_cycles =
      1000 + 1.1 * estimate_tensor_cycles(conv, gpu);  // On the other model's scale.
  return portable_cycles < plan->schedule.cycles ? std::nullopt : plan;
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

/// The tensor cores round each partial sum towards zero, and over a long sum that adds up to more than
/// float32 may lose. Only Hopper's kernel takes its sums out of them on the way.
std::unique_ptr<CudaKernel> make_for_split_halves(const Convolution& split, const Gpu& gpu,
                                                  const CompileContext& context) {
  constexpr std::int64_t kLongestSum = 1152;
  const bool is_short = split.filter.extents().per_output() / 3 <= kLongestSum;
  const Convolution form = split.is_pointwise() ? restated_for_tiles(split) : split;
  const std::optional<hopper::GemmPlan> plan =
      is_short ? preferred_gemm(form, gpu) : hopper::plan_gemm(form, gpu);
  if (plan) return hopper::make_gemm_convolution(*plan, gpu, context);
  const bool fits_tiles = is_short && std::isfinite(estimate_tensor_cycles(split, gpu));
  return fits_tiles ? make_tensor_convolution(split, gpu, context) : nullptr;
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
  if (context.precision == Precision::Fp16) return make_on_tensor_cores(conv, gpu, context);
  std::unique_ptr<CudaKernel> kernel = make_split_halves(conv, gpu, context, [&](const Convolution& split) {
    return make_for_split_halves(split, gpu, context);
  });
  return kernel ? std::move(kernel) : make_fp32_convolution(conv, gpu, context);
}

}  // namespace impasto::cuda
