// The implicit GEMM for fp16 convolutions on GPUs without `wgmma`, and for fp32 linear layers on all GPUs. It
// reads its sources in place.
#pragma once

#include "backends/cuda/ampere/schedule.h"

namespace impasto::cuda::ampere {

/// One of the `gemm_forms` with one of its schedules.
struct GemmPlan {
  Convolution conv;
  Schedule schedule;
};

/// Returns the plan with the lowest estimated cost for sources of that type, or nothing if the kernel cannot
/// run the convolution.
std::optional<GemmPlan> plan_gemm(const Convolution& conv, DataType type, const Gpu& gpu);

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context);

}  // namespace impasto::cuda::ampere
