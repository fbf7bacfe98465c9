// What the CUDA back end's parts share: errors, memory, the facts of a GPU, and the kernel interface.
#pragma once

#include <cuda_runtime_api.h>

#include <span>
#include <string>

#include "backends/backend.h"

namespace impasto::cuda {

/// Throws an `Error` unless the call succeeded. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

struct Gpu {
  int index = 0;
  std::string name;
  int capability = 0;  ///< Such as 86.
  int multiprocessors = 0;
  int shared_bytes = 0;            ///< The most that one block may use.
  bool has_wgmma = false;          ///< Whether the code that runs is Hopper's own.
  bool overlaps_launches = false;  ///< Whether a kernel may start before the one before it has ended.
};

/// Refuses one that is absent, too old, or without code in this build.
Gpu find_gpu(int index);

/// Makes a GPU the calling thread's current one, and gives the caller's back afterwards.
class GpuScope {
 public:
  explicit GpuScope(int index);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  int index_;
  int previous_ = 0;
};

/// Memory on the current GPU.
class DeviceMemory final : public Buffer {
 public:
  DeviceMemory() = default;
  explicit DeviceMemory(std::size_t bytes);
  /// Holds a copy of `content` by the time that it returns.
  explicit DeviceMemory(std::span<const std::byte> content);

  std::byte* data() const override { return data_.get(); }
  PackedNumbers numbers(DataType type) const {
    return {data(), bytes_,
            type == DataType::Float16 ? PackedNumbers::Format::Float16 : PackedNumbers::Format::Float32};
  }
  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(data());
  }

 private:
  struct Free {
    void operator()(std::byte* data) const { cudaFree(data); }
  };
  std::unique_ptr<std::byte, Free> data_;
  std::size_t bytes_ = 0;
};

template <class T>
DeviceMemory upload(const std::vector<T>& values) {
  return DeviceMemory(std::as_bytes(std::span(values)));
}

/// Where kernels are launched.
struct Stream {
  cudaStream_t handle = nullptr;
  bool overlaps_launches = false;
};

class CudaKernel : public Kernel {
 public:
  virtual void launch(const Dispatch& dispatch, const Stream& stream) const = 0;
};

}  // namespace impasto::cuda
