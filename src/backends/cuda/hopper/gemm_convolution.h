// The fp16 convolution on Hopper, for layers that its TMA can read.
#pragma once

#include "backends/cuda/hopper/schedule.h"

namespace impasto::cuda::hopper {

/// One of the `gemm_forms` with one of its schedules.
struct GemmPlan {
  Convolution conv;
  Schedule schedule;
};

/// The plan with the lowest estimate. It is empty if the GPU or the kernel cannot run the convolution.
std::optional<GemmPlan> plan_gemm(const Convolution& conv, const Gpu& gpu);

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context);

}  // namespace impasto::cuda::hopper
