#pragma once

#include "backends/vulkan/device/uploader.h"

namespace impasto::vulkan {

std::unique_ptr<CommandQueue> make_queue(std::shared_ptr<Context> context,
                                         std::shared_ptr<Uploader> uploader);

}  // namespace impasto::vulkan
