// The C API's functions for an application's own Vulkan device.
#include "impasto/vulkan.h"

#include "handles.h"

using namespace impasto;
using namespace impasto::bindings;

// A frame's planes are passed on as they are.
static_assert(sizeof(ImpastoVulkanImage) == sizeof(VulkanImage) &&
              offsetof(ImpastoVulkanImage, height) == offsetof(VulkanImage, height));

ImpastoStatus impasto_device_open_vulkan(const ImpastoVulkanHost* host, int threads, ImpastoDevice** device) {
  return create(device, [&] {
    const ImpastoVulkanHost given = read_sized(host, "host");
    const auto with_user = [&](void (*callback)(void*)) {
      return callback != nullptr ? std::bind_front(callback, given.user) : std::function<void()>();
    };
    return Device(VulkanHost{given.get_instance_proc_addr, given.instance, given.physical_device,
                             given.device, given.create_info, given.queue, given.queue_family,
                             with_user(given.lock_queue), with_user(given.unlock_queue)},
                  threads);
  });
}

ImpastoStatus impasto_queue_wait_for_semaphore(ImpastoQueue* queue, uint64_t semaphore, uint64_t value) {
  return guarded([&] { wait_for_semaphore(*required(queue, "queue"), semaphore, value); });
}

ImpastoStatus impasto_queue_signal_semaphore(ImpastoQueue* queue, uint64_t semaphore, uint64_t value) {
  return guarded([&] { signal_semaphore(*required(queue, "queue"), semaphore, value); });
}
