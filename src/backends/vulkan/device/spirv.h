// The little that the back end reads and changes in SPIR-V.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

namespace impasto::vulkan {

/// Returns the IDs of a module's specialisation constants by their names, which point into `words`.
std::map<std::string_view, std::uint32_t> constant_ids_of(std::span<const std::uint32_t> words);

/// An execution mode for floats, with the capability that it needs.
struct FloatControl {
  std::uint32_t mode;
  std::uint32_t capability;
};
constexpr FloatControl kDenormPreserve{4459, 4464};
constexpr FloatControl kRoundingModeRte{4462, 4467};

/// Sets a mode for the 16-bit floats of a module's entry point. GLSL can set one only for all devices, and
/// not all have it.
void add_fp16_control(std::vector<std::uint32_t>& words, FloatControl control);

}  // namespace impasto::vulkan
