// The CUDA side of backends/parallel_for.h.
#pragma once

#include "backends/cuda/device/launch.cuh"
#include "backends/parallel_for.h"

namespace impasto::cuda {

template <class Body>
struct ParallelForArguments {
  Body body;
  std::int64_t count;
};

template <class Body>
__global__ void __launch_bounds__(kBlockSize)
    run_parallel_for(const __grid_constant__ ParallelForArguments<Body> loop) {
  const std::int64_t item = std::int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  if (item < loop.count) loop.body(item);
}

}  // namespace impasto::cuda

/// The launch does not use programmatic dependent launch, since the body may write data that other kernels
/// treat as constant.
template <class Body>
void impasto::launch_parallel_for(const Body& body, std::int64_t count, void* native_stream) {
  cuda::launch_kernel(cuda::run_parallel_for<Body>, cuda::one_thread_each(count),
                      {static_cast<cudaStream_t>(native_stream)}, {body, count});
}

#define IMPASTO_CUDA_PARALLEL_FOR(Body) \
  template void impasto::launch_parallel_for(const Body&, std::int64_t, void*)
