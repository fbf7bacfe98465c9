// What a physical device is, and which of its features the back end needs.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "backends/capabilities.h"
#include "backends/vulkan/device/api.h"

namespace impasto::vulkan {

/// How GEMMs multiply, from the slowest to the fastest.
enum class Arithmetic : std::uint8_t {
  Fp32,
  PackedFp16,  ///< Pairs of fp16 products, with two-stage accumulation.
  Matrices,    ///< Cooperative matrices of fp16, with fp32 accumulators.
};

/// The features that the back end may use, as a chain of Vulkan's structures.
struct Features {
  Features() = default;
  /// Reads the features that an application has enabled.
  explicit Features(const VkDeviceCreateInfo& info);

  /// Links the structures, and returns the first. That of matrices is linked only if `has_matrix_extension`.
  VkPhysicalDeviceFeatures2* chain();
  /// Returns the names of the device extensions.
  std::vector<const char*> extensions() const;
  /// Returns those of these features that the back end uses. Throws if one that it needs is missing. `owner`
  /// completes
  /// "... lacks the feature".
  Features used(std::string_view owner) const;

  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
#endif
  bool has_matrix_extension = false;
  bool has_memory_fd_extension = false;
};

struct Gpu {
  using Uuid = std::array<std::uint8_t, VK_UUID_SIZE>;

  /// Describes a device with the features that an application has `enabled`, or else with all that it offers.
  /// Throws if the back end cannot use it.
  Gpu(const Instance& instance, VkPhysicalDevice device, const std::optional<Features>& enabled = {});

  /// Lowers the estimates to those for a queue that can also draw.
  void leave_room_for_graphics();

  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties{};
  std::string driver;
  Uuid device_uuid{};
  Uuid driver_uuid{};
  Features features;
  bool has_memory_budget = false;
  std::size_t max_buffer_bytes = 0;
  // These say which execution modes a shader may set for fp16 alone.
  bool can_round_fp16_to_nearest = false;
  bool can_preserve_fp16_denormals = false;

  Arithmetic best_arithmetic = Arithmetic::Fp32;
  MatrixShape matrix;     ///< The shape of its cooperative matrices, if it has any.
  int subgroup_size = 0;  ///< The size that the shaders with matrices require.

  // These guide the choice of tiles. Vulkan tells only some of them, so the rest are estimates.
  int compute_units = 16;
  int max_registers = 128;  ///< The number of 32-bit registers that an invocation can use without spilling.
  bool repeats_matrix_operands =
      false;  ///< Whether each invocation holds a whole row of an operand, as on RDNA3.
  /// Weights may be streamed from global memory into registers, by stages that unroll to at most this many
  /// products of matrices. With 0, they go through shared memory.
  int max_streamed_products = 0;
  int unit_shared_bytes = 64 << 10;  ///< The shared memory that the workgroups on a compute unit divide.
  /// The FLOPs in one submission that even a slow GPU of this kind finishes in a small part of a driver's
  /// timeout.
  double submission_flops = 0;

  /// A stream needs fragments of one vector: see fragment_order.glsl.
  bool streams_weights() const {
    return max_streamed_products > 0 && matrix.n * matrix.k == 8 * subgroup_size;
  }
  /// Returns the shared memory that a workgroup may use, in vectors of 16 bytes. More than 48 KB would leave
  /// room for only one workgroup.
  int shared_vectors() const {
    return static_cast<int>(std::min(properties.limits.maxComputeSharedMemorySize, 48U << 10) / 16);
  }
};

/// Returns the physical devices: discrete GPUs first, and software devices last.
std::vector<VkPhysicalDevice> physical_devices(const Instance& instance);
bool is_software(const Instance& instance, VkPhysicalDevice device);

}  // namespace impasto::vulkan
