#pragma once

#include "backends/vulkan/device/memory.h"
#include "backends/vulkan/device/pipelines.h"

namespace impasto::vulkan {

/// What a back end, its queues and their command buffers share.
struct Context {
  explicit Context(std::shared_ptr<LogicalDevice> opened)
      : device(std::move(opened)), allocator(std::make_shared<Allocator>(device)), pipelines(*device) {}

  std::shared_ptr<LogicalDevice> device;
  std::shared_ptr<Allocator> allocator;
  Pipelines pipelines;
};

}  // namespace impasto::vulkan
