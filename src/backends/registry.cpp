#include "backends/registry.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cstdlib>

#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/reference/reference_backend.h"
#include "backends/vulkan/vulkan_backend.h"
#include "base/fail.h"
#include "base/out_of_memory.h"
#include "platform/hardware.h"
#include "platform/processor.h"

namespace impasto {
namespace {

/// The devices of one back end. Both `count` and `open` fail with the cause and its remedy.
struct Provider {
  std::string_view name;
  DeviceKind kind;
  std::shared_ptr<Backend> (*open)(int index, int threads);
  int (*count)() = [] { return 1; };
  /// Tells whether the machine has such hardware, even if it cannot be used.
  bool (*has_hardware)() = [] { return true; };
  /// Gives the number of leading devices that "auto" may take, if those are not all.
  int (*count_automatic)() = nullptr;

  std::string device_name(int index) const {
    return kind == DeviceKind::Gpu ? fmt::format("{}:{}", name, index) : std::string(name);
  }
};

/// A user or a job scheduler that hides GPUs from CUDA does not want them taken through Vulkan.
[[maybe_unused]] bool hides_gpus() {
  return std::getenv("CUDA_VISIBLE_DEVICES") != nullptr && has_nvidia_gpu();
}

/// "auto" takes the first device that opens, in this order.
constexpr Provider kProviders[] = {
#ifdef IMPASTO_HAS_CUDA
    {"cuda", DeviceKind::Gpu, open_cuda_backend, count_cuda_gpus,
     [] { return has_nvidia_gpu() || cuda_driver_may_have_gpu(); }},
#elif defined(IMPASTO_CUDA_IS_NOT_PORTED)
    {"cuda", DeviceKind::Gpu, nullptr,
     []() -> int { fail("the CUDA back end runs only on Linux; use the device vulkan"); },
     [] { return false; }},
#else
    {"cuda", DeviceKind::Gpu, nullptr,
     []() -> int {
       fail("this build has no CUDA support; install the CUDA toolkit 12 or later and build again");
     },
     [] { return has_nvidia_gpu(); }},
#endif
#ifdef IMPASTO_HAS_VULKAN
    // Starting Vulkan takes tens of milliseconds even if it finds only software devices, so "auto" looks
    // first.
    {"vulkan", DeviceKind::Gpu, open_vulkan_backend, count_vulkan_devices, [] { return has_gpu_driver(); },
     [] { return has_gpu_driver() && !hides_gpus() ? count_vulkan_gpus() : 0; }},
#else
    {"vulkan", DeviceKind::Gpu, nullptr,
     []() -> int {
       fail("this build has no Vulkan support; install glslc and Vulkan's headers, and build again");
     },
     [] { return has_gpu_driver(); }},
#endif
    {"cpu", DeviceKind::Cpu, [](int /*index*/, int threads) { return open_cpu_backend(threads); }},
    {"reference", DeviceKind::Reference,
     [](int /*index*/, int /*threads*/) { return open_reference_backend(); }},
};

/// Gives the index that the name asks of this provider, or nothing if the name is not one of its own.
std::optional<int> index_in(const Provider& provider, std::string_view name) {
  if (name == provider.name) return 0;
  const std::string prefix = fmt::format("{}:", provider.name);
  if (provider.kind != DeviceKind::Gpu || !name.starts_with(prefix)) return std::nullopt;
  int index = -1;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + prefix.size(), end, index).ptr != end || index < 0) return std::nullopt;
  return index;
}

std::shared_ptr<Backend> open_named(std::string_view name, int threads) {
  std::vector<std::string> names{"auto"};
  for (const Provider& provider : kProviders) {
    names.push_back(fmt::format("{}{}", provider.name, provider.kind == DeviceKind::Gpu ? "[:N]" : ""));
    const std::optional<int> index = index_in(provider, name);
    if (!index) continue;
    try {
      provider.count();
      return provider.open(*index, threads);
    } catch (const Error& error) {
      if (provider.kind != DeviceKind::Gpu) throw;
      const bool is_full = dynamic_cast<const OutOfMemory*>(&error) != nullptr;
      fail("{}{}, or use the device cpu", error.what(), is_full ? "; close what else uses it" : "");
    }
  }
  fail("there is no device '{}'; use one of {}", name, fmt::format("{}", fmt::join(names, ", ")));
}

/// Returns null if the provider has no device for "auto". If none opens, the failure is that of the last.
std::shared_ptr<Backend> open_first_usable(const Provider& provider, int threads) {
  const int last = (provider.count_automatic != nullptr ? provider.count_automatic() : provider.count()) - 1;
  if (last < 0) return nullptr;
  for (int index = 0; index < last; ++index) {
    try {
      return provider.open(index, threads);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next device may serve
    }
  }
  return provider.open(last, threads);
}

OpenedBackend open_best(int threads) {
  std::string note;
  std::string reason;
  for (const Provider& provider : kProviders) {
    if (provider.kind != DeviceKind::Gpu) continue;
    try {
      const std::shared_ptr<Backend> backend = open_first_usable(provider, threads);
      if (!backend) continue;
      if (reason.empty() || !backend->note().empty()) return {backend, backend->note()};
      return {backend, fmt::format("running on {}, which is slower than {}", backend->name(), reason)};
    } catch (const Error& error) {
      if (!note.empty() || !provider.has_hardware()) continue;
      note = fmt::format("running on the CPU, not the GPU: {}", error.what());
      reason = fmt::format("{}: {}", provider.name, error.what());
    }
  }
  return {open_cpu_backend(threads), note};
}

std::string describe_hardware(const Backend& backend) {
  const Capabilities capabilities = backend.capabilities();
  std::string text = backend.description();
  if (capabilities.subgroup_size > 0) text += fmt::format(", subgroups of {}", capabilities.subgroup_size);
  for (const auto& [m, n, k] : capabilities.matrix_shapes) text += fmt::format(", MMA {}x{}x{}", m, n, k);
  return text;
}

}  // namespace

OpenedBackend open_backend(std::string_view name, int threads) {
  const char* preferred = std::getenv("IMPASTO_DEVICE");
  if (name == "auto" && preferred != nullptr && *preferred != '\0') name = preferred;
  if (name == "auto") return open_best(threads);
  const std::shared_ptr<Backend> backend = open_named(name, threads);
  return {backend, backend->note()};
}

OpenedBackend open_backend([[maybe_unused]] const VulkanHost& host, [[maybe_unused]] int threads) {
#ifdef IMPASTO_HAS_VULKAN
  const std::shared_ptr<Backend> backend = open_vulkan_backend_on(host, threads);
  return {backend, backend->note()};
#else
  fail("this build has no Vulkan support");
#endif
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (const Provider& provider : kProviders) {
    int count = 0;
    try {
      count = provider.count();
    } catch (const Error& error) {
      devices.push_back({.name = std::string(provider.name), .problem = error.what()});
    }
    for (int index = 0; index < count; ++index) {
      DeviceInfo& device = devices.emplace_back(DeviceInfo{provider.device_name(index)});
      try {
        device.description = describe_hardware(*provider.open(index, available_cores()));
      } catch (const Error& error) {
        device.problem = error.what();
      }
    }
  }
  return devices;
}

}  // namespace impasto
