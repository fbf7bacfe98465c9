#include "backends/vulkan/device/logical_device.h"

#include <algorithm>

#include "base/fail.h"

namespace impasto::vulkan {
namespace {

std::vector<VkQueueFamilyProperties> queue_families(const Instance& instance, VkPhysicalDevice device) {
  return enumerate(VkQueueFamilyProperties{}, instance.vkGetPhysicalDeviceQueueFamilyProperties, device);
}

bool can_compute(const VkQueueFamilyProperties& family) {
  return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0 && family.timestampValidBits > 0;
}

bool has_graphics(const VkQueueFamilyProperties& family) {
  return (family.queueFlags & VK_QUEUE_GRAPHICS_BIT) != 0;
}

Instance instance_of(const VulkanHost& host) {
  if (host.get_instance_proc_addr == nullptr || host.instance == nullptr || host.physical_device == nullptr ||
      host.device == nullptr || host.create_info == nullptr || host.queue == nullptr)
    fail(
        "an application's Vulkan device needs all of its handles, its create info and vkGetInstanceProcAddr");
  if (!host.lock_queue != !host.unlock_queue)
    fail("a Vulkan queue needs both of lock_queue and unlock_queue, or neither");
  return {reinterpret_cast<PFN_vkGetInstanceProcAddr>(host.get_instance_proc_addr),
          static_cast<VkInstance>(host.instance)};
}

/// Semaphores as the two arrays that a submission takes.
struct SemaphoreArrays {
  explicit SemaphoreArrays(std::span<const ExternalSemaphore> semaphores) : count(semaphores.size()) {
    for (const auto& [handle, value] : semaphores) {
      handles.push_back(reinterpret_cast<VkSemaphore>(handle));
      values.push_back(value);
    }
  }

  std::uint32_t count;
  std::vector<VkSemaphore> handles;
  std::vector<std::uint64_t> values;
};

}  // namespace

LogicalDevice::LogicalDevice(const Instance& instance, Gpu gpu) : instance_(instance), gpu_(std::move(gpu)) {
  const std::vector<VkQueueFamilyProperties> families = queue_families(instance, gpu_.handle);
  // A queue without graphics gets twice the shared memory on NVIDIA's GPUs.
  auto family = std::ranges::find_if(
      families, [](const auto& each) { return can_compute(each) && !has_graphics(each); });
  if (family == families.end()) family = std::ranges::find_if(families, can_compute);
  if (family == families.end()) fail("{} has no queue for compute", gpu_.properties.deviceName);
  queue_family_ = family - families.begin();
  if (has_graphics(*family)) gpu_.leave_room_for_graphics();
  const float priority = 0.5;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = queue_family_,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const std::vector<const char*> extensions = gpu_.features.extensions();
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = gpu_.features.chain(),
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<std::uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  check(instance.vkCreateDevice(gpu_.handle, &info, nullptr, &handle_), "opening the device");
  load(instance, handle_);
  vkGetDeviceQueue(handle_, queue_family_, 0, &queue_);
}

LogicalDevice::LogicalDevice(const VulkanHost& host)
    : instance_(instance_of(host)),
      gpu_(instance_, static_cast<VkPhysicalDevice>(host.physical_device),
           Features(*static_cast<const VkDeviceCreateInfo*>(host.create_info))),
      handle_(static_cast<VkDevice>(host.device)),
      is_borrowed_(true),
      queue_family_(host.queue_family),
      queue_(static_cast<VkQueue>(host.queue)),
      lock_queue_(host.lock_queue),
      unlock_queue_(host.unlock_queue) {
  const std::vector<VkQueueFamilyProperties> families = queue_families(instance_, gpu_.handle);
  if (queue_family_ >= families.size() || !can_compute(families[queue_family_]))
    fail("the Vulkan queue family {} does not support compute and timestamps", queue_family_);
  if (has_graphics(families[queue_family_])) gpu_.leave_room_for_graphics();
  load(instance_, handle_);
}

LogicalDevice::~LogicalDevice() {
  if (!is_borrowed_ && !is_inherited()) vkDestroyDevice(handle_, nullptr);
}

void LogicalDevice::require_usable() const {
  if (is_inherited()) fail_for_fork();
  check(failure_, "running a frame");
}

void LogicalDevice::check_work(VkResult result) {
  if (VkResult none = VK_SUCCESS; result < VK_SUCCESS) failure_.compare_exchange_strong(none, result);
  require_usable();
}

void LogicalDevice::submit(std::span<const VkCommandBuffer> commands,
                           std::span<const ExternalSemaphore> waits,
                           std::span<const ExternalSemaphore> signals, VkFence fence) {
  const SemaphoreArrays before(waits);
  const SemaphoreArrays after(signals);
  const std::vector<VkPipelineStageFlags> stages(waits.size(), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
  const VkTimelineSemaphoreSubmitInfo values{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             nullptr,
                                             before.count,
                                             before.values.data(),
                                             after.count,
                                             after.values.data()};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = gpu_.features.v12.timelineSemaphore != 0 ? &values : nullptr,
                          .waitSemaphoreCount = before.count,
                          .pWaitSemaphores = before.handles.data(),
                          .pWaitDstStageMask = stages.data(),
                          .commandBufferCount = static_cast<std::uint32_t>(commands.size()),
                          .pCommandBuffers = commands.data(),
                          .signalSemaphoreCount = after.count,
                          .pSignalSemaphores = after.handles.data()};
  const std::scoped_lock lock(queue_mutex_);
  if (lock_queue_) lock_queue_();
  const VkResult result = failure_ != VK_SUCCESS ? failure_.load() : vkQueueSubmit(queue_, 1, &info, fence);
  // The error will free memory that earlier submissions still use.
  if (result < VK_SUCCESS) vkQueueWaitIdle(queue_);
  if (unlock_queue_) unlock_queue_();
  check_work(result);
}

void LogicalDevice::wait(VkFence fence) {
  check_work(vkWaitForFences(handle_, 1, &fence, VK_TRUE, UINT64_MAX));
  check_work(vkResetFences(handle_, 1, &fence));
}

}  // namespace impasto::vulkan
