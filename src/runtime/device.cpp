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

/// The commands keep their device open, whichever of a queue's members is replaced first.
std::shared_ptr<CommandQueue> open_queue(const Device& device, std::optional<void*> native_stream) {
  return {Internals::backend(device).create_queue(native_stream).release(),
          [device](CommandQueue* commands) { delete commands; }};
}

}  // namespace

Device::Device(std::string_view name, int threads) : backend_(open_backend(name, threads)) {}

std::string Device::name() const { return backend_->name(); }

std::string Device::description() const { return backend_->description(); }

Tensor Device::host_tensor(DataType type, Shape shape) const {
  return backend_->host_tensor(type, std::move(shape));
}

Queue::Queue(Device device) : device_(std::move(device)), commands_(open_queue(device_, std::nullopt)) {}

Queue::Queue(Device device, void* native_stream)
    : device_(std::move(device)), commands_(open_queue(device_, native_stream)) {}

bool Fence::done() const { return !signal_ || signal_->done(); }

void Fence::wait() const {
  if (signal_) signal_->wait();
}

}  // namespace impasto
