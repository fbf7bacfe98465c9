// Kernel launches with programmatic dependent launch (PDL). From Hopper on, a kernel starts while the
// previous one still runs, which hides its launch latency and its loads of constant data. It must call
// `await_inputs` before it accesses the arena.
#pragma once

#include <cuda_runtime.h>

#include "backends/cuda/gpu.h"
#include "base/arithmetic.h"

// Limits a kernel's registers per thread. Before CUDA 12.4, that is only possible through the minimum number
// of blocks per SM.
#if CUDART_VERSION >= 12040
#define IMPASTO_MAX_REGISTERS(registers, threads) __maxnreg__(registers)
#else
#define IMPASTO_MAX_REGISTERS(registers, threads) \
  __launch_bounds__(threads, (1 << 16) / ((registers) * (threads)))
#endif

namespace impasto::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;
/// The block size of kernels that give each thread one item.
constexpr int kBlockSize = 256;

/// Lets the next kernel start once every block of this one has called it.
__device__ inline void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Waits until all earlier kernels have completed.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Prefetches into the L2 cache. All kernels share that cache, so this is safe before `await_inputs`.
__device__ inline void prefetch(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

/// Starts a kernel that has no work to do before its inputs are ready. Returns the thread's global index, for
/// blocks of `kBlockSize` threads.
__device__ inline std::int64_t begin_item() {
  launch_dependents();
  await_inputs();
  return std::int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
}

/// Starts a kernel that `runs_in_pairs`. The first of a pair lets the second start only once all earlier
/// kernels have completed, so the second needs no wait, only a fence against stale lines in its L1 cache.
__device__ inline void begin_in_pair(bool runs_ahead) {
  if (runs_ahead) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  } else {
    await_inputs();
  }
  launch_dependents();
}

/// Ends such a kernel. The second of a pair must not complete before the first, since later kernels wait only
/// for it.
__device__ inline void end_in_pair(bool runs_ahead) {
  if (runs_ahead && blockIdx.x + 1 == gridDim.x) await_inputs();
}

struct LaunchShape {
  dim3 grid;
  int threads = kBlockSize;
  int shared_bytes = 0;
};

inline LaunchShape one_thread_each(std::int64_t items) {
  return {dim3(static_cast<unsigned>(divide_up(items, kBlockSize)))};
}

/// The thread blocks in one work item of a kernel whose blocks are independent. They are enough to fill a
/// GPU.
constexpr std::int64_t kBlocksPerItem = 1024;

/// Returns the range of a kernel's `blocks` that the dispatch runs.
inline WorkRange blocks_of(const Dispatch& dispatch, std::int64_t blocks) {
  return {std::min(dispatch.range.begin * kBlocksPerItem, blocks),
          std::min(dispatch.range.end * kBlocksPerItem, blocks)};
}

inline LaunchShape grid_of(WorkRange blocks) {
  return {dim3(static_cast<unsigned>(blocks.end - blocks.begin))};
}

/// Maps `blockIdx.x` to a kernel's logical block, forwards or backwards. See `Stream::is_reversed`.
struct BlockOrder {
  BlockOrder() = default;
  BlockOrder(WorkRange blocks, const Stream& stream)
      : first(static_cast<int>(stream.is_reversed ? blocks.end - 1 : blocks.begin)),
        step(stream.is_reversed ? -1 : 1) {}

  __device__ int own() const { return first + step * static_cast<int>(blockIdx.x); }

  int first = 0;
  int step = 1;
};

/// Calls `function` with the one of `Choices` that equals `value`, as a compile-time constant.
template <int... Choices, class Function>
void with_constant(int value, Function function) {
  ((value == Choices ? function(std::integral_constant<int, Choices>{}) : void()), ...);
}

/// Opts a kernel in to `limit` bytes of dynamic shared memory. That is the GPU's limit and not one launch's
/// need, because other host threads launch the same kernel. Nearly all such kernels get the same shared
/// memory `carveout`, in percent, since an SM must drain to change it.
template <class Arguments>
void grant_shared_memory(void (*kernel)(Arguments), int limit,
                         int carveout = cudaSharedmemCarveoutMaxShared) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
        "granting shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carveout),
        "granting shared memory");
}

/// Turns off programmatic dependent launch for a large kernel that relies on the L1 cache. If it overlapped a
/// convolution, the SMs would never drain, and would keep the convolution's shared memory carveout.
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
