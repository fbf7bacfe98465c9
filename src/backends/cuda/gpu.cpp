#include "backends/cuda/gpu.h"

#include "base/fail.h"

namespace impasto::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a caller who survives this failure does not meet it again.
  fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

GpuScope::GpuScope(int index) : index_(index) {
  check(cudaGetDevice(&previous_), "choosing the GPU");
  if (previous_ != index_) check(cudaSetDevice(index_), "choosing the GPU");
}

GpuScope::~GpuScope() {
  if (previous_ != index_) cudaSetDevice(previous_);
}

DeviceMemory::DeviceMemory(std::size_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes + kStorageAlignment);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail("the GPU has too little free memory: {} MB are needed; use a smaller picture or the device cpu",
         bytes >> 20);
  }
  check(status, "allocating memory");
  data_.reset(static_cast<std::byte*>(data));
}

DeviceMemory::DeviceMemory(std::span<const std::byte> content) : DeviceMemory(content.size()) {
  // Not on the default stream, which would wait for the host application's work.
  check(cudaMemcpyAsync(data(), content.data(), content.size(), cudaMemcpyHostToDevice, cudaStreamPerThread),
        "uploading");
  check(cudaStreamSynchronize(cudaStreamPerThread), "uploading");
}

}  // namespace impasto::cuda
