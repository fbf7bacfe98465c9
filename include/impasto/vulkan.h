// Runs networks on an application's own Vulkan device, so that its frames stay on the GPU. See
// docs/vulkan.md.
//
// This header needs no Vulkan header: dispatchable handles are `void*`, and the others are `std::uint64_t`.
#pragma once

#include <cstdint>
#include <functional>

#include "impasto/textures.h"

namespace impasto {

/// An application's Vulkan 1.3 device, for the constructor of `Device`. The handles must outlive that device,
/// and everything that is made from it.
struct VulkanHost {
  void (*get_instance_proc_addr)() = nullptr;  ///< The loader's `vkGetInstanceProcAddr`.
  void* instance = nullptr;
  void* physical_device = nullptr;
  void* device = nullptr;
  /// The `VkDeviceCreateInfo` of `device`, which tells which features are enabled. Only the constructor reads
  /// it.
  const void* create_info = nullptr;
  void* queue = nullptr;  ///< A `VkQueue` that supports compute.
  std::uint32_t queue_family = 0;
  /// Impasto may submit to `queue` from a thread of its own. If the application uses that queue too, these
  /// two must lock and unlock whatever guards it.
  std::function<void()> lock_queue;
  std::function<void()> unlock_queue;
};

/// A 2D or 2D array colour image of one plane, with one sample for each texel, as a plane of a `Texture` in
/// `Memory::VulkanImage`. Its texels must be stored as the texture's format says, and it needs the usage
/// `TRANSFER_SRC` to be read and `TRANSFER_DST` to be written. Impasto's queue family must own it, unless it
/// is shared.
struct VulkanImage {
  std::uint64_t image = 0;
  /// Its `VkImageLayout`, which is neither undefined nor preinitialised. It has that layout again afterwards.
  std::int32_t layout = 0;
  std::uint32_t width = 0;
  std::uint32_t height = 0;
};

/// Makes the GPU's later work on the queue wait for a `VkSemaphore`, whose signal must have been submitted
/// already. It does not hold back the reading of inputs in host memory. `value` is that of a timeline
/// semaphore, and a binary one ignores it.
void wait_for_semaphore(const Queue& queue, std::uint64_t semaphore, std::uint64_t value = 0);
/// Signals a `VkSemaphore` once the work that is queued so far is done. The signal has been submitted on
/// return, so the call blocks while that work waits for the host or another device, or has results to copy to
/// ordinary host memory.
Fence signal_semaphore(const Queue& queue, std::uint64_t semaphore, std::uint64_t value = 0);

}  // namespace impasto
