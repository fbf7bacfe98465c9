// What the CUDA back end's parts share: errors, memory, the facts of a GPU, and the kernel interface.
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
  /// Layers are packed side by side, so only a huge one takes threads of its own.
  int threads_to_pack(const ConvWeights& filter) const {
    constexpr std::int64_t kWeightsPerThread = 1 << 21;
    return static_cast<int>(
        std::clamp<std::int64_t>(filter.extents().count() / kWeightsPerThread, 1, packing_threads));
  }

  int index = 0;
  std::string name;
  int capability = 0;  ///< Such as 86.
  int multiprocessors = 0;
  int shared_bytes = 0;            ///< The most that one block may use.
  bool has_wgmma = false;          ///< Whether the code that runs is Hopper's own.
  bool overlaps_launches = false;  ///< Whether a kernel may start before the one before it has ended.
  /// Whether short stretches of a convolution's sum are added up in fp16, and only their totals in fp32.
  bool sums_in_two_stages = false;
  bool is_geforce = false;  ///< Those multiply at half their rate where the sums are fp32.
  int packing_threads = 1;  ///< The most host threads that may pack weights for it.
};

/// Whether a driver is installed that has a GPU, or is too old or broken to tell.
bool driver_may_have_gpu();

/// The number of GPUs, which is at least 1. Otherwise it fails with the cause and its remedy.
int count_gpus();

/// Refuses one that is too old, or without code in this build, with the cause and its remedy.
Gpu find_gpu(int index);

/// The index of the calling thread's GPU.
int current_gpu();

/// Whether this process was forked from one that had started CUDA. It then cannot call CUDA at all.
bool is_forked_from_cuda();

/// Makes a GPU the calling thread's current one, and gives the caller's context back afterwards. Every call
/// of CUDA needs one: on a thread without a context, the runtime would open one on GPU 0.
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
      // The GPU is out of reach, as in a forked child, where the resource is still the parent's.
    }
  }

  int gpu = 0;
};

/// Memory on the current GPU.
class DeviceMemory final : public Buffer {
 public:
  DeviceMemory() = default;
  explicit DeviceMemory(std::size_t bytes);
  /// Holds a copy of `content` by the time that it returns.
  explicit DeviceMemory(std::span<const std::byte> content);

  std::byte* data() const override { return data_.get(); }
  PackedWeightSpan numbers(DataType type) const {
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

/// Zeroed host memory that every GPU can address. It belongs to the current one.
std::shared_ptr<void> allocate_pinned(std::size_t bytes);

/// Where kernels are launched.
struct Stream {
  cudaStream_t handle = nullptr;
  bool overlaps_launches = false;
  bool is_reversed =
      false;  ///< Whether a kernel that `is_reversible` goes from its last pixels to its first.
};

class CudaKernel : public Kernel {
 public:
  virtual void launch(const Dispatch& dispatch, const Stream& stream) const = 0;
  virtual bool is_reversible() const { return false; }
};

}  // namespace impasto::cuda
