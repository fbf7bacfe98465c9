// What all parts of the CUDA back end share: error checks, device memory, GPU properties and the kernel
// interface.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <span>
#include <string>

#include "backends/backend.h"

struct CUctx_st;  // NOLINT(readability-identifier-naming): a context of the driver API

namespace impasto::cuda {

/// Throws an `Error` unless the call succeeded, or an `OutOfMemory` if memory ran out. `doing` completes
/// "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

struct Gpu {
  int index = 0;
  std::string name;
  int capability = 0;  ///< The compute capability, such as 86 for 8.6.
  int multiprocessors = 0;
  int shared_bytes = 0;            ///< The maximum shared memory of one thread block.
  bool has_wgmma = false;          ///< Whether the loaded code is for sm_90a, which has `wgmma` and the TMA.
  bool overlaps_launches = false;  ///< Whether kernels use programmatic dependent launch (PDL).
  /// Whether convolutions accumulate a few k-steps in fp16, and add those partial sums to fp32 accumulators.
  bool accumulates_in_two_stages = false;
  bool is_geforce = false;  ///< GeForce tensor cores run at half rate with fp32 accumulators.
  int packing_threads = 1;  ///< The maximum number of host threads that pack weights.
};

/// Returns whether an NVIDIA driver is installed that has a GPU, or is too old or broken to tell.
bool driver_may_have_gpu();

/// Returns the number of GPUs. Throws with the cause and its remedy if there is none.
int count_gpus();

/// Returns the properties of a GPU. Throws with the cause and its remedy if the GPU is too old, or if this
/// build has no code for it.
Gpu find_gpu(int index);

/// Returns the index of the calling thread's current GPU.
int current_gpu();

/// Returns whether this process was forked from one that had initialised CUDA, and so cannot call CUDA at
/// all.
bool is_forked_from_cuda();

/// Makes a GPU current on the calling thread, and restores the caller's context afterwards. Every CUDA call
/// needs such a scope: on a thread without a context, the runtime would create one on GPU 0.
class GpuScope {
 public:
  explicit GpuScope(int index);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  CUctx_st* previous_ = nullptr;
  bool has_switched_ = false;
};

/// A deleter that calls `Function` on the GPU that the resource belongs to.
template <auto Function>
struct Release {
  template <class Handle>
  void operator()(Handle handle) const noexcept {
    try {
      const GpuScope scope(gpu);
      Function(handle);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The GPU is inaccessible, as in a forked child, where the parent still owns the resource.
    }
  }

  int gpu = 0;
};

/// Global memory on the current GPU.
class DeviceMemory final : public Buffer {
 public:
  DeviceMemory() = default;
  explicit DeviceMemory(std::size_t bytes);
  /// Uploads `content`, and returns when the copy is complete.
  explicit DeviceMemory(std::span<const std::byte> content);

  std::byte* data() const override { return data_.get(); }
  PackedWeightSpan packed_span(DataType type) const {
    return {
        data(), bytes_,
        type == DataType::Float16 ? PackedWeightSpan::Format::Float16 : PackedWeightSpan::Format::Float32};
  }
  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(data());
  }

 private:
  std::unique_ptr<std::byte, Release<cudaFree>> data_;
  std::size_t bytes_ = 0;
};

template <class T>
DeviceMemory upload(const std::vector<T>& values) {
  return DeviceMemory(std::as_bytes(std::span(values)));
}

/// Allocates zeroed, pinned host memory that every GPU can address. It belongs to the current GPU's context.
std::shared_ptr<void> allocate_pinned(std::size_t bytes);

/// A CUDA stream, with the options for launching a kernel on it.
struct Stream {
  cudaStream_t handle = nullptr;
  bool overlaps_launches = false;
  /// Whether a kernel that `is_reversible` processes its pixels from last to first.
  bool is_reversed = false;
  /// Whether the kernel is the second of a pair, which need not wait for the first.
  bool runs_ahead = false;
};

class CudaKernel : public Kernel {
 public:
  virtual void launch(const Dispatch& dispatch, const Stream& stream) const = 0;
  virtual bool is_reversible() const { return false; }
  /// Whether two such kernels may run side by side, if neither reads what the other writes. They have no
  /// scratch memory.
  virtual bool runs_in_pairs() const { return false; }
};

}  // namespace impasto::cuda
