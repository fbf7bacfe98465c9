// Launches that overlap. From Hopper on, a kernel starts while the one before it still runs, so that its
// launch and its reads of constant data cost nothing. It must call `await_inputs` before it touches the
// arena.
#pragma once

#include <cuda_runtime.h>

#include "backends/cuda/gpu.h"
#include "base/arithmetic.h"

// Limits the registers of a kernel's threads. Before CUDA 12.4, only the number of blocks that should fit a
// multiprocessor can say so.
#if CUDART_VERSION >= 12040
#define IMPASTO_MAX_REGISTERS(registers, threads) __maxnreg__(registers)
#else
#define IMPASTO_MAX_REGISTERS(registers, threads) \
  __launch_bounds__(threads, (1 << 16) / ((registers) * (threads)))
#endif

namespace impasto::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;
/// For kernels that give each thread an item of its own.
constexpr int kBlockSize = 256;

/// Lets the next kernel start, once each block of this one has said so.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Returns when all earlier kernels have ended.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Into the second-level cache, which all kernels share, so it may come before `await_inputs`.
__device__ inline void prefetch(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

/// The start of a kernel that has nothing to do early. Gives the thread's index in a grid of `kBlockSize`
/// blocks.
__device__ inline std::int64_t begin_item() {
  release_next_kernel();
  await_inputs();
  return std::int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
}

struct LaunchShape {
  dim3 grid;
  int threads = kBlockSize;
  int shared_bytes = 0;
};

inline LaunchShape one_thread_each(std::int64_t items) {
  return {dim3(static_cast<unsigned>(divide_up(items, kBlockSize)))};
}

/// Blocks in a work item of a kernel whose blocks are independent: enough to fill a GPU.
constexpr std::int64_t kBlocksPerItem = 1024;

/// Those of a kernel's `blocks` that a dispatch runs.
inline WorkRange blocks_of(const Dispatch& dispatch, std::int64_t blocks) {
  return {std::min(dispatch.range.begin * kBlocksPerItem, blocks),
          std::min(dispatch.range.end * kBlocksPerItem, blocks)};
}

inline LaunchShape grid_of(WorkRange blocks) {
  return {dim3(static_cast<unsigned>(blocks.end - blocks.begin))};
}

/// Which of a kernel's blocks each of a grid's is. See `Stream::is_reversed`.
struct BlockOrder {
  BlockOrder() = default;
  BlockOrder(WorkRange blocks, const Stream& stream)
      : first(static_cast<int>(stream.is_reversed ? blocks.end - 1 : blocks.begin)),
        step(stream.is_reversed ? -1 : 1) {}

  __device__ int own() const { return first + step * static_cast<int>(blockIdx.x); }

  int first = 0;
  int step = 1;
};

/// Calls `function` with the one of `Choices` that equals `value`, as a constant.
template <int... Choices, class Function>
void with_constant(int value, Function function) {
  ((value == Choices ? function(std::integral_constant<int, Choices>{}) : void()), ...);
}

/// `limit` is the GPU's, and not one launch's need: other threads launch the same kernel. All that ask get
/// the same split between shared memory and cache, since a multiprocessor must run empty to change it.
template <class Arguments>
void grant_shared_memory(void (*kernel)(Arguments), int limit) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
        "granting shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                             cudaSharedmemCarveoutMaxShared),
        "granting shared memory");
}

/// For a large kernel that lives on the first-level cache. If it overlapped a convolution, the
/// multiprocessors would never run empty, and would keep that one's split.
inline Stream for_cached_loads(const Stream& stream, std::int64_t threads) {
  constexpr std::int64_t kManyThreads = 1 << 19;
  return {stream.handle, stream.overlaps_launches && threads < kManyThreads, stream.is_reversed};
}

template <class Arguments>
void launch_kernel(void (*kernel)(Arguments), const LaunchShape& shape, const Stream& stream,
                   const Arguments& arguments) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{shape.grid,
                                  dim3(shape.threads),
                                  static_cast<std::size_t>(shape.shared_bytes),
                                  stream.handle,
                                  &overlap,
                                  stream.overlaps_launches ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, arguments), "launching a kernel");
}

}  // namespace impasto::cuda
