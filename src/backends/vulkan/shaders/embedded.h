#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace impasto::vulkan {

struct EmbeddedShader {
  std::string_view name;
  std::span<const std::byte> spirv;
};

/// Returns the shaders that the build has compiled.
std::span<const EmbeddedShader> embedded_shaders();

}  // namespace impasto::vulkan
