#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <span>

#include "backends/backend.h"
#include "backends/vulkan/device/gpu.h"
#include "impasto/vulkan.h"

namespace impasto::vulkan {

/// Owns a Vulkan object of a device, which must outlive it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// A `VkDevice` with its functions and its one queue. It is thread-safe.
class LogicalDevice : public DeviceFunctions {
 public:
  /// Creates a device of our own.
  LogicalDevice(const Instance& instance, Gpu gpu);
  LogicalDevice(const Instance& instance, VkPhysicalDevice device)
      : LogicalDevice(instance, Gpu(instance, device)) {}
  /// Borrows an application's device.
  explicit LogicalDevice(const VulkanHost& host);
  LogicalDevice(const LogicalDevice&) = delete;
  LogicalDevice& operator=(const LogicalDevice&) = delete;
  ~LogicalDevice();

  const Instance& instance() const { return instance_; }
  const Gpu& gpu() const { return gpu_; }
  VkDevice handle() const { return handle_; }
  std::uint32_t queue_family() const { return queue_family_; }

  /// A forked child lacks the driver's threads, so it may only abandon the device's objects.
  bool is_inherited() const { return instance_.process.is_inherited(); }
  /// Throws in a forked child, and after any submission has failed.
  void require_usable() const;

  /// Calls one of Vulkan's `vkCreate` functions, and pairs the object with the function that destroys it.
  template <class Info, class Handle>
  Owned<Handle> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                       void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                       const Info& info) const {
    Handle object = nullptr;
    check(make(handle_, &info, nullptr, &object), "creating an object");
    return own(object, destroy);
  }

  template <class Handle>
  Owned<Handle> own(Handle object, void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) const {
    return {object, [this, destroy](Handle unused) {
              if (!is_inherited()) destroy(handle_, unused, nullptr);
            }};
  }

  void submit(std::span<const VkCommandBuffer> commands, std::span<const ExternalSemaphore> waits,
              std::span<const ExternalSemaphore> signals, VkFence fence);
  void wait(VkFence fence);

 private:
  /// Work that failed may have been that of any queue or fence, so the failure stays, and all later work
  /// reports it.
  void check_work(VkResult result);

  Instance instance_;
  Gpu gpu_;
  VkDevice handle_ = nullptr;
  bool is_borrowed_ = false;
  std::uint32_t queue_family_ = 0;
  VkQueue queue_ = nullptr;
  std::mutex queue_mutex_;
  std::function<void()> lock_queue_;
  std::function<void()> unlock_queue_;
  std::atomic<VkResult> failure_ = VK_SUCCESS;
};

}  // namespace impasto::vulkan
