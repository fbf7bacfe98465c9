#include "backends/cuda/gpu.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/kernels.h"
#include "base/fail.h"

namespace impasto::cuda {
namespace {

constexpr int kOldestCapability = 80;

/// IMPASTO_CUDA_SHARED_KB lowers the limit, so that one GPU can try the tiles that a smaller one would get.
int usable_shared_bytes(std::size_t available) {
  constexpr long kLeastKilobytes = 99;
  const char* setting = std::getenv("IMPASTO_CUDA_SHARED_KB");
  const long kilobytes = static_cast<long>(available >> 10);
  const long wanted =
      setting != nullptr ? std::max(std::strtol(setting, nullptr, 10), kLeastKilobytes) : kilobytes;
  return static_cast<int>(std::min(wanted, kilobytes) << 10);
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a caller who survives this failure does not meet it again.
  fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

Gpu find_gpu(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    fail("there is no NVIDIA driver for CUDA {}; install one, or use the device cpu", CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess)
    fail("there is no usable GPU ({}); use the device cpu", cudaGetErrorString(status));
  if (index >= count) fail("there is no GPU {}; this machine has {}, numbered from 0", index, count);

  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
  Gpu gpu{index, properties.name, properties.major * 10 + properties.minor, properties.multiProcessorCount,
          usable_shared_bytes(properties.sharedMemPerBlockOptin)};
  if (gpu.capability < kOldestCapability) fail("the {} is older than Ampere; use the device cpu", gpu.name);

  const GpuScope scope(index);
  cudaFuncAttributes code{};
  const cudaError_t probed = probe_kernels(code);
  if (probed == cudaErrorNoKernelImageForDevice || probed == cudaErrorInvalidDeviceFunction) {
    cudaGetLastError();
    fail("this build has no code for the {}; build with -DIMPASTO_CUDA_ARCHITECTURES={}", gpu.name,
         gpu.capability);
  }
  check(probed, "starting the GPU");
  gpu.has_wgmma = code.maxThreadsPerBlock == kWgmmaProbeThreads;
  gpu.overlaps_launches = code.ptxVersion >= 90 && CUDART_VERSION >= 12030;  // Older graphs cannot record it.
  return gpu;
}

GpuScope::GpuScope(int index) : index_(index) {
  check(cudaGetDevice(&previous_), "choosing the GPU");
  if (previous_ != index_) check(cudaSetDevice(index_), "choosing the GPU");
}

GpuScope::~GpuScope() {
  if (previous_ != index_) cudaSetDevice(previous_);
}

DeviceMemory::DeviceMemory(std::size_t bytes) : bytes_(bytes) {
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
