#pragma once

#include "backends/vulkan/device/logical_device.h"

namespace impasto::vulkan {

/// Makes the back end for a device, with the fastest arithmetic up to `allowed` that passes its self-test.
std::shared_ptr<Backend> open_on(std::shared_ptr<LogicalDevice> device, Arithmetic allowed,
                                 const std::string& name, int threads);

}  // namespace impasto::vulkan
