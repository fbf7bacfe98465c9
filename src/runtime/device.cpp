#include "impasto/device.h"

#include "backends/registry.h"
#include "base/fail.h"
#include "platform/processor.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

int resolve_threads(int threads) {
  constexpr int kMaxThreads = 1024;
  if (threads < 0 || threads > kMaxThreads)
    fail("the number of threads is {}; use 0 to {}", threads, kMaxThreads);
  return threads > 0 ? threads : available_cores();
}

}  // namespace

std::shared_ptr<Buffer> Device::State::take_buffer(std::size_t bytes) const {
  return buffer_pool.take(bytes, [&] {
    try {
      return backend->allocate(bytes);
    } catch (const Error&) {
      buffer_pool.clear();
      return backend->allocate(bytes);
    }
  });
}

Device::Device(std::string_view name, int threads) : state_(std::make_shared<State>()) {
  state_->threads = resolve_threads(threads);
  state_->is_automatic = name == "auto";
  static_cast<OpenedBackend&>(*state_) = open_backend(name, state_->threads);
}

Device::Device(const VulkanHost& host, int threads) : state_(std::make_shared<State>()) {
  state_->threads = resolve_threads(threads);
  static_cast<OpenedBackend&>(*state_) = open_backend(host, state_->threads);
}

Device Device::for_training_and_scenes() const {
  if (!state_->is_automatic || state_->backend->capabilities().has_parallel_for) return *this;
  Device cpu("cpu", state_->threads);
  cpu.state_->note = fmt::format("running on the CPU, since {} does not train or make scenes", name());
  return cpu;
}

std::vector<DeviceInfo> Device::list() { return list_devices(); }

bool Device::is_gpu() const { return state_->backend->capabilities().kind == DeviceKind::Gpu; }

std::string Device::name() const { return state_->backend->name(); }

std::string Device::description() const { return state_->backend->description(); }

const std::string& Device::note() const { return state_->note; }

int Device::threads() const { return state_->threads; }

Tensor Device::host_tensor(DataType type, Shape shape) const {
  return state_->backend->host_tensor(type, std::move(shape));
}

}  // namespace impasto
