#pragma once

#include "backends/vulkan/device/uploader.h"

namespace impasto::vulkan {

/// Returns the fastest arithmetic that the user allows.
Arithmetic allowed_arithmetic();

/// Makes the back end for a device, with the fastest arithmetic up to `allowed` that passes its self-test.
std::shared_ptr<Backend> open_on(std::shared_ptr<LogicalDevice> device, Arithmetic allowed,
                                 const std::string& name, int threads);

/// Makes the back end without a self-test, for a driver that can only compile.
std::shared_ptr<Backend> open_untested(std::shared_ptr<Context> context, std::shared_ptr<Uploader> uploader);

}  // namespace impasto::vulkan
