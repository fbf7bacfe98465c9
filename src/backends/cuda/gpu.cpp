#include "backends/cuda/gpu.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backends/cuda/driver.h"
#include "backends/cuda/kernels.h"
#include "base/fail.h"
#include "base/out_of_memory.h"
#include "platform/process.h"

namespace impasto::cuda {
namespace {

constexpr int kMinCapability = 80;

/// Returns the shared memory that a block may use. IMPASTO_CUDA_SHARED_KB lowers it, so that a large GPU can
/// test the tilings of a smaller one.
int usable_shared_bytes(std::size_t available) {
  constexpr long kMinKilobytes = 99;
  const char* setting = std::getenv("IMPASTO_CUDA_SHARED_KB");
  const long kilobytes = static_cast<long>(available >> 10);
  const long wanted =
      setting != nullptr ? std::max(std::strtol(setting, nullptr, 10), kMinKilobytes) : kilobytes;
  return static_cast<int>(std::min(wanted, kilobytes) << 10);
}

/// Names the driver that this build needs. Any driver for the toolkit's major version runs its machine code.
std::string needed_driver() {
  constexpr int kMajor = CUDART_VERSION / 1000;
  if (kMajor > 13) return fmt::format("an NVIDIA driver for CUDA {}", kMajor);
  return fmt::format("version {} or later of the NVIDIA driver", kMajor == 12 ? 525 : 580);
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

void refuse_forked_process() {
  if (is_forked_from_cuda())
    fail("CUDA does not work in a process that was forked after it had started; spawn the process instead");
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, so that a caller who recovers does not meet it again.
  if (status == cudaErrorMemoryAllocation) fail_for_memory("CUDA ran out of memory while {}", doing);
  fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

bool driver_may_have_gpu() {
  if (is_forked_from_cuda()) return false;
  int installed = 0;
  int count = 0;
  cudaDriverGetVersion(&installed);
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  return installed > 0 && status != cudaErrorNoDevice && status != cudaErrorStubLibrary;
}

int count_gpus() {
  refuse_forked_process();
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaSuccess && count > 0) return count;

  int installed = 0;
  cudaDriverGetVersion(&installed);
  if (status == cudaErrorStubLibrary || (status == cudaErrorInsufficientDriver && installed == 0))
    fail("no NVIDIA driver was found; install {} (a container also needs --gpus)", needed_driver());
  if (status == cudaErrorInsufficientDriver) {
    fail("the NVIDIA driver is for CUDA {}, and this build is for {}; install {}", version_text(installed),
         version_text(CUDART_VERSION), needed_driver());
  }
  if (status == cudaErrorSystemDriverMismatch)
    fail("the NVIDIA driver's library and its kernel module differ in version; restart the machine");
  if (status == cudaErrorNoDevice || status == cudaSuccess)
    fail("the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  fail("the NVIDIA driver does not start ({}); check nvidia-smi", cudaGetErrorString(status));
}

Gpu find_gpu(int index) {
  if (const int count = count_gpus(); index >= count)
    fail("there is no GPU {}; choose one below {}", index, count);

  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
  Gpu gpu{index, properties.name, properties.major * 10 + properties.minor, properties.multiProcessorCount,
          usable_shared_bytes(properties.sharedMemPerBlockOptin)};
  if (gpu.capability < kMinCapability)
    fail("the {} is older than Ampere; get a GPU of the RTX 30 series or later", gpu.name);

  const GpuScope scope(index);
  cudaFuncAttributes code{};
  const cudaError_t probed = probe_kernels(code);
  if (probed == cudaErrorNoKernelImageForDevice || probed == cudaErrorInvalidDeviceFunction) {
    cudaGetLastError();
    fail("this build has no code for the {}; build with -DIMPASTO_CUDA_ARCHITECTURES={}", gpu.name,
         gpu.capability);
  }
  if (probed == cudaErrorUnsupportedPtxVersion) {
    cudaGetLastError();
    fail("the NVIDIA driver is too old to compile this build's code for the {}; install one for CUDA {}",
         gpu.name, version_text(CUDART_VERSION));
  }
  check(probed, "starting the GPU");
  gpu.is_geforce = gpu.name.find("GeForce") != std::string::npos;
  const char* two_stages = std::getenv("IMPASTO_CUDA_TWO_STAGE");
  gpu.accumulates_in_two_stages = two_stages != nullptr ? std::strcmp(two_stages, "0") != 0 : gpu.is_geforce;
  gpu.has_wgmma = code.maxThreadsPerBlock == kWgmmaProbeThreads;
  // Before CUDA 12.3, a graph cannot capture programmatic dependent launch.
  gpu.overlaps_launches = code.ptxVersion >= 90 && CUDART_VERSION >= 12030;
  return gpu;
}

int current_gpu() {
  int index = 0;
  check(cudaGetDevice(&index), "choosing the GPU");
  return index;
}

bool is_forked_from_cuda() {
  static const ProcessMark first_user;
  return first_user.is_inherited();
}

GpuScope::GpuScope(int index) {
  refuse_forked_process();
  driver().get_context(&previous_);
  // GPU 0 is the default of a thread without a context, so only its context may stay there.
  has_switched_ = current_gpu() != index || (previous_ == nullptr && index != 0);
  if (has_switched_) check(cudaSetDevice(index), "choosing the GPU");
}

// NOLINTNEXTLINE(bugprone-exception-escape): The constructor has loaded the driver.
GpuScope::~GpuScope() {
  // Switching back with cudaSetDevice would create a context on a GPU that may have none.
  if (has_switched_) driver().set_context(previous_);
}

DeviceMemory::DeviceMemory(std::size_t bytes) : bytes_(bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes + kStorageAlignment);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail_for_memory(
        "the GPU has too little free memory: {} MB are needed; use a smaller picture or the device cpu",
        bytes >> 20);
  }
  check(status, "allocating memory");
  data_ = {static_cast<std::byte*>(data), {current_gpu()}};
}

DeviceMemory::DeviceMemory(std::span<const std::byte> content) : DeviceMemory(content.size()) {
  // The copy avoids the default stream, which would wait for the host application's work.
  check(cudaMemcpyAsync(data(), content.data(), content.size(), cudaMemcpyHostToDevice, cudaStreamPerThread),
        "uploading");
  check(cudaStreamSynchronize(cudaStreamPerThread), "uploading");
}

std::shared_ptr<void> allocate_pinned(std::size_t bytes) {
  const Release<cudaFreeHost> release{current_gpu()};
  void* data = nullptr;
  check(cudaHostAlloc(&data, bytes + 1, cudaHostAllocPortable | cudaHostAllocMapped), "pinning host memory");
  std::memset(data, 0, bytes);
  return {data, release};
}

}  // namespace impasto::cuda
