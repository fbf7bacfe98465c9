// Vulkan's functions, which are looked up at run time, so that the program starts on a machine without a
// loader.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/process.h"

namespace impasto::vulkan {

// clang-format off
#define IMPASTO_VULKAN_INSTANCE_FUNCTIONS(X)                                                                       \
  X(vkCreateDevice) X(vkEnumerateDeviceExtensionProperties) X(vkEnumeratePhysicalDevices) X(vkGetDeviceProcAddr)   \
  X(vkGetPhysicalDeviceFeatures2) X(vkGetPhysicalDeviceMemoryProperties2) X(vkGetPhysicalDeviceProperties)         \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceQueueFamilyProperties)                                    \
  X(vkGetPhysicalDeviceExternalBufferProperties)

#define IMPASTO_VULKAN_DEVICE_FUNCTIONS(X)                                                                         \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory) X(vkBeginCommandBuffer)              \
  X(vkBindBufferMemory) X(vkCmdBindDescriptorSets) X(vkCmdBindPipeline) X(vkCmdCopyBufferToImage)                  \
  X(vkCmdCopyImageToBuffer) X(vkCmdDispatch) X(vkCmdPipelineBarrier) X(vkCmdPushConstants) X(vkCmdResetQueryPool)  \
  X(vkCmdWriteTimestamp) X(vkCreateBuffer) X(vkCreateCommandPool) X(vkCreateComputePipelines)                      \
  X(vkCreateDescriptorPool) X(vkCreateDescriptorSetLayout) X(vkCreateFence) X(vkCreatePipelineCache)               \
  X(vkCreatePipelineLayout) X(vkCreateQueryPool) X(vkCreateShaderModule) X(vkDestroyBuffer)                        \
  X(vkDestroyCommandPool) X(vkDestroyDescriptorPool) X(vkDestroyDescriptorSetLayout) X(vkDestroyDevice)            \
  X(vkDestroyFence) X(vkDestroyPipeline) X(vkDestroyPipelineCache) X(vkDestroyPipelineLayout)                      \
  X(vkDestroyQueryPool) X(vkDestroyShaderModule) X(vkEndCommandBuffer) X(vkFreeMemory) X(vkGetBufferDeviceAddress) \
  X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkGetPipelineCacheData) X(vkGetQueryPoolResults)          \
  X(vkMapMemory) X(vkQueueSubmit) X(vkQueueWaitIdle) X(vkResetCommandPool) X(vkResetFences)                        \
  X(vkUpdateDescriptorSets) X(vkWaitForFences)
// clang-format on

#define IMPASTO_VULKAN_POINTER(name) PFN_##name name = nullptr;

/// A `VkInstance` with its functions. It does not own the handle.
struct Instance {
  Instance(PFN_vkGetInstanceProcAddr get_proc_addr, VkInstance instance);

  /// Returns the process's own instance, which is made on first use. Throws if there is no loader or no
  /// driver.
  static const Instance& shared();

  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance handle;
  ProcessMark process;
  IMPASTO_VULKAN_INSTANCE_FUNCTIONS(IMPASTO_VULKAN_POINTER)
};

struct DeviceFunctions {
  void load(const Instance& instance, VkDevice device);

  IMPASTO_VULKAN_DEVICE_FUNCTIONS(IMPASTO_VULKAN_POINTER)
};

/// Returns the loader's entry point. Throws if there is no loader.
PFN_vkGetInstanceProcAddr load_vulkan();

[[noreturn]] void fail_for_fork();

/// Throws if `result` is an error: an `OutOfMemory` for a lack of memory. `action` completes "... failed
/// while".
void check(VkResult result, std::string_view action);

/// Calls one of Vulkan's functions that list things, first for their number and then for the list.
template <class T, class Function, class... Arguments>
std::vector<T> enumerate(const T& blank, Function function, Arguments... arguments) {
  std::uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<T> items(count, blank);
  if (count > 0) function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

}  // namespace impasto::vulkan
