#pragma once

#include "backends/opengl.h"
#include "backends/vulkan/device/context.h"

namespace impasto::vulkan {

/// Implements `GlInterop::share_storage`: Vulkan exports the memory, and OpenGL imports it.
std::unique_ptr<SharedStorage> export_gl_storage(Context& context, std::size_t bytes);

}  // namespace impasto::vulkan
