#include "impasto/device.h"

#include <charconv>

#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/fail.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

constexpr int kMaxThreads = 1024;

std::shared_ptr<Backend> open_gpu([[maybe_unused]] int index) {
#ifdef IMPASTO_HAS_CUDA
  return open_cuda_backend(index);
#else
  fail("this build has no CUDA support; use the device cpu, or install the CUDA toolkit and build again");
#endif
}

std::optional<int> gpu_index(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int index = -1;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + kPrefix.size(), end, index).ptr != end || index < 0) return std::nullopt;
  return index;
}

std::shared_ptr<Backend> open_backend(std::string_view name, int threads) {
  if (threads < 0 || threads > kMaxThreads)
    fail("the number of threads is {}; use 0 to {}", threads, kMaxThreads);
  if (name == "cpu") return open_cpu_backend(threads);
  if (name == "reference") return open_reference_backend();
  if (const std::optional<int> index = gpu_index(name)) return open_gpu(*index);
  if (name != "auto") fail("there is no device '{}'; use auto, cpu, cuda, cuda:N or reference", name);
  try {
    return open_gpu(0);
  } catch (const Error&) {
    return open_cpu_backend(threads);
  }
}

}  // namespace

std::shared_ptr<Buffer> Device::State::take_buffer(std::size_t bytes) const {
  return spares.take(bytes, [&] {
    try {
      return backend->allocate(bytes);
    } catch (const Error&) {
      spares.clear();
      return backend->allocate(bytes);
    }
  });
}

Device::Device(std::string_view name, int threads) : state_(new State{open_backend(name, threads)}) {}

std::string Device::name() const { return state_->backend->name(); }

std::string Device::description() const { return state_->backend->description(); }

Tensor Device::host_tensor(DataType type, Shape shape) const {
  return state_->backend->host_tensor(type, std::move(shape));
}

}  // namespace impasto
