// The fp16 implicit GEMM convolution on Hopper, for layers whose sources the TMA can read.
#pragma once

#include "backends/cuda/hopper/schedule.h"

namespace impasto::cuda::hopper {

/// One of the `gemm_forms` with one of its schedules.
struct GemmPlan {
  Convolution conv;
  Schedule schedule;
};

/// Returns the plan with the lowest estimated cost, or nothing if the GPU or the kernel cannot run the
/// convolution.
std::optional<GemmPlan> plan_gemm(const Convolution& conv, const Gpu& gpu);

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context);

}  // namespace impasto::cuda::hopper
