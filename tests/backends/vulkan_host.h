// Plays an application that owns a Vulkan device, with the validation layer on where it is installed.
#pragma once

#include "backends/vulkan/open.h"

namespace impasto {

/// Returns the tests' instance. Each error or warning of the validation layer fails the running test. Throws
/// if the machine has no Vulkan.
const vulkan::Instance& validated_instance();
bool has_validation_layer();
bool is_vulkan_software();

enum class WeightPath : std::uint8_t { Default, SharedMemory, Streamed };

/// Returns the back end for the first device, which is opened once. Throws if it lacks the arithmetic or the
/// path.
std::shared_ptr<Backend> validated_vulkan_backend(vulkan::Arithmetic arithmetic, WeightPath path);

}  // namespace impasto
