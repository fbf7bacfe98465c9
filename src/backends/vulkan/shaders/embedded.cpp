#include "backends/vulkan/shaders/embedded.h"

#include "base/embed.h"

#define IMPASTO_SHADER(name, path) IMPASTO_EMBED(impasto_shader_##name, path);
#include "shaders.inc"
#undef IMPASTO_SHADER

namespace impasto::vulkan {

std::span<const EmbeddedShader> embedded_shaders() {
  static const EmbeddedShader shaders[] = {
#define IMPASTO_SHADER(name, path) {#name, {+impasto_shader_##name##Begin, +impasto_shader_##name##End}},
#include "shaders.inc"
#undef IMPASTO_SHADER
  };
  return shaders;
}

}  // namespace impasto::vulkan
