// The fp16 convolution on GPUs without `wgmma`, and linear layers in fp32 on all, for layers whose sources
// are read as they lie.
#pragma once

#include "backends/cuda/ampere/schedule.h"

namespace impasto::cuda::ampere {

/// One of the `gemm_forms` with one of its schedules.
struct GemmPlan {
  Convolution conv;
  Schedule schedule;
};

/// The plan with the lowest estimate, for sources of that type. It is empty if the kernel cannot run the
/// convolution.
std::optional<GemmPlan> plan_gemm(const Convolution& conv, DataType type, const Gpu& gpu);

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context);

}  // namespace impasto::cuda::ampere
