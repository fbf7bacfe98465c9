#include "backends/cuda/convolution/choice.h"

#include <cmath>

#include "backends/cuda/ampere/gemm_convolution.h"
#include "backends/cuda/convolution/depthwise.h"
#include "backends/cuda/convolution/mlp.h"
#include "backends/cuda/convolution/split_halves.h"
#include "backends/cuda/convolution/thin_sources.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/restate.h"
#include "backends/cuda/tensor_cores/tensor_convolution.h"

namespace impasto::cuda {
namespace {

// Each GEMM kernel is preferred unless the general one is estimated to be faster, as it is where it splits K.
// That estimate is brought to the scale of the other cost model.

std::optional<hopper::GemmPlan> preferred_hopper_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<hopper::GemmPlan> plan = hopper::plan_gemm(conv, gpu);
  if (!plan || conv.gate || conv.layer_norm) return plan;
  const bool fills_gpu = plan->schedule.items() >= gpu.multiprocessors;
  if (fills_gpu && fits_half_store(conv, kVectorChannels)) return plan;
  return 1000 + 1.1 * estimate_tensor_cycles(conv, gpu) < plan->schedule.cycles ? std::nullopt : plan;
}

std::optional<ampere::GemmPlan> preferred_ampere_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<ampere::GemmPlan> plan = ampere::plan_gemm(conv, DataType::Float16, gpu);
  if (!plan || conv.gate || conv.layer_norm) return plan;
  return 2600 + 0.9 * estimate_tensor_cycles(conv, gpu) < plan->schedule.cycles ? std::nullopt : plan;
}

/// Null where the general kernel should run the convolution.
std::unique_ptr<CudaKernel> make_preferred_gemm(const Convolution& conv, const Gpu& gpu,
                                                const CompileContext& context) {
  if (gpu.has_wgmma) {
    const std::optional<hopper::GemmPlan> plan = preferred_hopper_gemm(conv, gpu);
    return plan ? hopper::make_gemm_convolution(*plan, gpu, context) : nullptr;
  }
  const std::optional<ampere::GemmPlan> plan = preferred_ampere_gemm(conv, gpu);
  return plan ? ampere::make_gemm_convolution(*plan, gpu, context) : nullptr;
}

std::unique_ptr<CudaKernel> make_on_tensor_cores(const Convolution& conv, const Gpu& gpu,
                                                 const CompileContext& context) {
  std::optional<JoinedSources> joined = join_thin_sources(conv, context.program);
  std::unique_ptr<CudaKernel> kernel = make_preferred_gemm(joined ? joined->conv : conv, gpu, context);
  if (!kernel) {
    if (joined && joined->parts.size() == 1) joined.reset();  // The general kernel stages it as well.
    kernel = make_tensor_convolution(joined ? joined->conv : conv, gpu, context);
  }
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
      is_short ? preferred_hopper_gemm(form, gpu) : hopper::plan_gemm(form, gpu);
  if (plan) return hopper::make_gemm_convolution(*plan, gpu, context);
  const bool fits_tiles = is_short && std::isfinite(estimate_tensor_cycles(split, gpu));
  return fits_tiles ? make_tensor_convolution(split, gpu, context) : nullptr;
}

/// Splitting floats in registers saves the passes that make split halves, but multiplies at half their rate.
/// That suits linear layers that are bound by memory or by their launches.
std::unique_ptr<CudaKernel> make_split_floats(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context) {
  constexpr double kMinFlops = 1 << 22;
  constexpr double kFewFlops = 1.5e9;
  constexpr int kFewOutputs = 128;
  constexpr int kMinInputs = 24;  // A colour matrix keeps all its digits.
  const double flops = flop_count(conv);
  const bool suits = conv.is_pointwise() && conv.input_channels() >= kMinInputs && flops >= kMinFlops &&
                     (conv.output_channels() <= kFewOutputs || flops < kFewFlops || !gpu.has_wgmma);
  if (!suits || context.mixes_weights) return nullptr;
  const std::optional<ampere::GemmPlan> plan = ampere::plan_gemm(conv, DataType::Float32, gpu);
  return plan ? ampere::make_gemm_convolution(*plan, gpu, context) : nullptr;
}

}  // namespace

bool accepts_convolution(const Convolution& conv, const Gpu& gpu, Precision precision) {
  if (!fits_arguments(conv)) return false;
  if (conv.hidden) return precision == Precision::Fp16 && fits_mlp(conv, gpu);
  if (conv.gate || conv.layer_norm) {
    if (precision != Precision::Fp16) return false;
    if (conv.groups > 1) return fits_depthwise(conv);
    return gpu.has_wgmma ? hopper::plan_gemm(conv, gpu).has_value()
                         : ampere::plan_gemm(conv, DataType::Float16, gpu).has_value();
  }
  return precision == Precision::Fp16 ? fits_tensor_convolution(conv) : !conv.max_pool && !conv.norm;
}

std::unique_ptr<CudaKernel> make_convolution(Convolution conv, const Gpu& gpu,
                                             const CompileContext& context) {
  if (conv.hidden) return make_mlp(conv, gpu, context);
  if (context.precision == Precision::Fp16 && conv.output.type == DataType::Float16)
    conv.spare_channels = context.program.padding_after(conv.output);
  if (fits_depthwise(conv)) return make_depthwise(conv, gpu, context);
  if (std::unique_ptr<CudaKernel> kernel = make_dot_products(conv, gpu, context)) return kernel;
  if (context.precision == Precision::Fp16) return make_on_tensor_cores(conv, gpu, context);
  if (std::unique_ptr<CudaKernel> kernel = make_split_floats(conv, gpu, context)) return kernel;
  std::unique_ptr<CudaKernel> kernel = make_split_halves(conv, gpu, context, [&](const Convolution& split) {
    return make_for_split_halves(split, gpu, context);
  });
  return kernel ? std::move(kernel) : make_fp32_convolution(conv, gpu, context);
}

}  // namespace impasto::cuda
