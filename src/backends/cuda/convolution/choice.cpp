#include "backends/cuda/convolution/choice.h"

#include <cmath>

#include "backends/cuda/ampere/gemm_convolution.h"
#include "backends/cuda/convolution/depthwise.h"
#include "backends/cuda/convolution/fp16x3.h"
#include "backends/cuda/convolution/mlp.h"
#include "backends/cuda/convolution/thin_sources.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/canonicalize.h"
#include "backends/cuda/tensor_cores/tensor_convolution.h"

namespace impasto::cuda {
namespace {

/// Whether the convolution has a fusion that the general kernel lacks.
bool needs_gemm(const Convolution& conv) { return conv.gate || conv.layer_norm || conv.result_cache; }

// The Hopper or Ampere GEMM is preferred unless the general kernel is estimated to be faster, as it is with
// split-K. The constants convert the general kernel's estimate to the scale of the other cost model.

std::optional<hopper::GemmPlan> preferred_hopper_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<hopper::GemmPlan> plan = hopper::plan_gemm(conv, gpu);
  if (!plan || needs_gemm(conv)) return plan;
  const bool fills_gpu = plan->schedule.items() >= gpu.multiprocessors;
  if (fills_gpu && fits_fp16_epilogue(conv, kVectorChannels)) return plan;
  return 1000 + 1.1 * estimate_tensor_cycles(conv, gpu) < plan->schedule.cycles ? std::nullopt : plan;
}

std::optional<ampere::GemmPlan> preferred_ampere_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<ampere::GemmPlan> plan = ampere::plan_gemm(conv, DataType::Float16, gpu);
  if (!plan || needs_gemm(conv)) return plan;
  return 2600 + 0.9 * estimate_tensor_cycles(conv, gpu) < plan->schedule.cycles ? std::nullopt : plan;
}

/// Makes the Hopper or Ampere GEMM. Returns null if the general kernel should run the convolution.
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
  std::optional<ConcatenatedSources> concatenated = concatenate_thin_sources(conv, context.program);
  std::unique_ptr<CudaKernel> kernel =
      make_preferred_gemm(concatenated ? concatenated->conv : conv, gpu, context);
  if (!kernel) {
    // The general kernel stages a single thin source itself.
    if (concatenated && concatenated->parts.size() == 1) concatenated.reset();
    kernel = make_tensor_convolution(concatenated ? concatenated->conv : conv, gpu, context);
  }
  return concatenated ? with_concatenated_sources(std::move(*concatenated), std::move(kernel))
                      : std::move(kernel);
}

/// Tensor cores round each partial sum towards zero, and over a long K that bias exceeds what fp32 may lose.
/// Only the Hopper kernel flushes its accumulators along the way.
bool has_short_k(const Convolution& split) {
  constexpr std::int64_t kMaxK = 1152;
  return split.filter.extents().per_output() / 3 <= kMaxK;
}

std::optional<hopper::GemmPlan> plan_fp16x3_gemm(const Convolution& split, const Gpu& gpu) {
  const Convolution form = split.is_pointwise() ? canonicalize_for_tiles(split) : split;
  return has_short_k(split) ? preferred_hopper_gemm(form, gpu) : hopper::plan_gemm(form, gpu);
}

bool suits_fp16x3(const Convolution& conv, const Gpu& gpu) {
  const std::optional<Convolution> split = fp16x3_geometry(conv);
  return split && (plan_fp16x3_gemm(*split, gpu) || (!needs_gemm(*split) && has_short_k(*split) &&
                                                     std::isfinite(estimate_tensor_cycles(*split, gpu))));
}

std::unique_ptr<CudaKernel> make_fp16x3(const Convolution& conv, const Gpu& gpu,
                                        const CompileContext& context) {
  return make_fp16x3_convolution(conv, gpu, context, [&](const Convolution& split) {
    const std::optional<hopper::GemmPlan> plan = plan_fp16x3_gemm(split, gpu);
    return plan ? hopper::make_gemm_convolution(*plan, gpu, context)
                : make_tensor_convolution(split, gpu, context);
  });
}

/// Plans a bf16x3 GEMM, which splits its fp32 operands in registers. That saves the extra passes of fp16x3,
/// but its MMAs run at half the rate, so it suits linear layers that are bound by memory or by launch
/// latency.
std::optional<ampere::GemmPlan> preferred_bf16x3_gemm(const Convolution& conv, const Gpu& gpu) {
  constexpr double kMinFlops = 1 << 22;
  constexpr double kFewFlops = 1.5e9;
  constexpr int kFewOutputs = 128;
  constexpr int kMinInputs = 24;  // A colour matrix keeps full fp32 precision.
  const double flops = flop_count(conv);
  const bool suits = conv.is_pointwise() && conv.input_channels() >= kMinInputs && flops >= kMinFlops &&
                     (conv.filter_channels() <= kFewOutputs || flops < kFewFlops || !gpu.has_wgmma);
  return suits ? ampere::plan_gemm(conv, DataType::Float32, gpu) : std::nullopt;
}

bool accepts_in_fp16(const Convolution& conv, const Gpu& gpu) {
  if (conv.source_cache || conv.result_cache) return false;
  if (conv.hidden) return fits_mlp(conv, gpu);
  if (!needs_gemm(conv)) return fits_tensor_convolution(conv);
  if (conv.groups > 1) return fits_depthwise(conv);
  return gpu.has_wgmma ? hopper::plan_gemm(conv, gpu).has_value()
                       : ampere::plan_gemm(conv, DataType::Float16, gpu).has_value();
}

bool accepts_in_fp32(const Convolution& conv, const Gpu& gpu) {
  if (conv.hidden || conv.layer_norm || conv.max_pool || conv.norm) return false;
  if (conv.source_cache || conv.result_cache)
    return !conv.other && !conv.is_pointwise() && suits_fp16x3(conv, gpu);
  return !conv.gate || fits_depthwise(conv) ||
         (!conv.other && (preferred_bf16x3_gemm(conv, gpu) || suits_fp16x3(conv, gpu)));
}

}  // namespace

bool accepts_convolution(const Convolution& conv, const Gpu& gpu, Precision precision) {
  return fits_arguments(conv) &&
         (precision == Precision::Fp16 ? accepts_in_fp16(conv, gpu) : accepts_in_fp32(conv, gpu));
}

std::unique_ptr<CudaKernel> make_convolution(Convolution conv, const Gpu& gpu,
                                             const CompileContext& context) {
  if (context.precision == Precision::Fp16 && conv.output.type == DataType::Float16)
    conv.padding_channels = context.program.padding_after(conv.output);
  if (conv.hidden) return make_mlp(conv, gpu, context);
  if (conv.source_cache || conv.result_cache) return make_fp16x3(conv, gpu, context);
  if (fits_depthwise(conv)) return make_depthwise(conv, gpu, context);
  if (std::unique_ptr<CudaKernel> kernel = make_dot_products(conv, gpu, context)) return kernel;
  if (context.precision == Precision::Fp16) return make_on_tensor_cores(conv, gpu, context);
  if (context.mixes_weights) return make_fp32_convolution(conv, gpu, context);
  if (const std::optional<ampere::GemmPlan> plan = preferred_bf16x3_gemm(conv, gpu))
    return ampere::make_gemm_convolution(*plan, gpu, context);
  return suits_fp16x3(conv, gpu) ? make_fp16x3(conv, gpu, context)
                                 : make_fp32_convolution(conv, gpu, context);
}

}  // namespace impasto::cuda
