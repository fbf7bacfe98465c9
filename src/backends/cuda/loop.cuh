// The CUDA side of backends/loop.h.
#pragma once

#include "backends/cuda/device/launch.cuh"
#include "backends/loop.h"

namespace impasto::cuda {

template <class Body>
struct LoopArguments {
  Body body;
  std::int64_t count;
};

template <class Body>
__global__ void __launch_bounds__(kBlockSize) run_loop(const __grid_constant__ LoopArguments<Body> loop) {
  const std::int64_t item = std::int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  if (item < loop.count) loop.body(item);
}

/// It overlaps with no other kernel, since it may write what those take for constant.
template <class Body>
void launch_loop(const Body& body, std::int64_t count, void* stream) {
  launch_kernel(run_loop<Body>, one_thread_each(count), {static_cast<cudaStream_t>(stream)}, {body, count});
}

}  // namespace impasto::cuda

#define IMPASTO_CUDA_LOOP(Body) template void impasto::cuda::launch_loop(const Body&, std::int64_t, void*)
