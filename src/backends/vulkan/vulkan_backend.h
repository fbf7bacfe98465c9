// The Vulkan back end, which docs/vulkan.md describes. This header needs none of Vulkan's.
#pragma once

#include "backends/backend.h"

namespace impasto {

struct VulkanHost;

/// Throws if there is no loader, driver or device.
int count_vulkan_devices();
/// Returns the number of those that are hardware. They come before the software ones. Throws if there are
/// none.
int count_vulkan_gpus();

/// `threads` is the number of host threads that compile pipelines and pack weights.
std::shared_ptr<Backend> open_vulkan_backend(int index, int threads);
std::shared_ptr<Backend> open_vulkan_backend_on(const VulkanHost& host, int threads);

}  // namespace impasto
