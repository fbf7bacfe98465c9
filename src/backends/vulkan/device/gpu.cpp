#include "backends/vulkan/device/gpu.h"

#include <algorithm>

#include "backends/vulkan/shaders/embedded.h"
#include "base/fail.h"

namespace impasto::vulkan {
namespace {

constexpr std::uint32_t kAmd = 0x1002;
constexpr std::uint32_t kIntel = 0x8086;
constexpr std::uint32_t kNvidia = 0x10DE;
/// A compute unit takes 0.1 s for these, at half the fp32 rate of the slowest ones.
constexpr double kUnitSubmissionFlops = 6e9;
constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

VkPhysicalDeviceType type_of(const Instance& instance, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties{};
  instance.vkGetPhysicalDeviceProperties(device, &properties);
  return properties.deviceType;
}

/// The properties beyond those of Vulkan 1.0.
struct Properties {
  Properties(const Instance& instance, VkPhysicalDevice device)
      : extensions(enumerate(VkExtensionProperties{}, instance.vkEnumerateDeviceExtensionProperties, device,
                             nullptr)) {
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    const auto link = [&](auto& next) { next.pNext = std::exchange(all.pNext, &next); };
    link(v11);
    link(v12);
    link(v13);
    if (has_extension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) link(multiprocessors);
    if (has_extension(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) link(cores);
    instance.vkGetPhysicalDeviceProperties2(device, &all);
  }

  bool has_extension(std::string_view name) const {
    return std::ranges::any_of(extensions,
                               [&](const VkExtensionProperties& each) { return each.extensionName == name; });
  }

  std::vector<VkExtensionProperties> extensions;
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD cores{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
};

/// Returns whether the matrices that a driver offers are faster than packed fp16. They are not on Intel's
/// GPUs before Xe2, which have subgroups of 8. AMD's own driver offers them on every GPU, and those with real
/// matrix units are the ones that also accelerate dot products of mixed signs.
bool has_fast_matrices(const Gpu& gpu, const Properties& more) {
  if (gpu.properties.vendorID == kIntel) return more.v13.minSubgroupSize > 8;
  if (more.v12.driverID == VK_DRIVER_ID_AMD_PROPRIETARY || more.v12.driverID == VK_DRIVER_ID_AMD_OPEN_SOURCE)
    return more.v13.integerDotProduct4x8BitPackedMixedSignednessAccelerated != 0;
  return true;
}

/// Returns the largest shape up to 16x16x16 that multiplies fp16 into fp32, or zeros if there is none.
/// Attention needs a lane of the subgroup for each of its rows.
MatrixShape find_matrix_shape([[maybe_unused]] const Instance& instance, [[maybe_unused]] const Gpu& gpu) {
  MatrixShape best;
#ifdef VK_KHR_cooperative_matrix
  const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      instance.get_instance_proc_addr(instance.handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  const bool has_shaders = std::ranges::any_of(
      embedded_shaders(), [](const EmbeddedShader& each) { return each.name.ends_with("_matrices"); });
  if (gpu.features.matrices.cooperativeMatrix == 0 || list == nullptr || !has_shaders) return best;
  const VkCooperativeMatrixPropertiesKHR blank{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  for (const VkCooperativeMatrixPropertiesKHR& each : enumerate(blank, list, gpu.handle)) {
    const MatrixShape shape{static_cast<int>(each.MSize), static_cast<int>(each.NSize),
                            static_cast<int>(each.KSize)};
    const bool has_types =
        each.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && each.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
        each.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && each.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR;
    const bool has_sides = std::ranges::all_of(std::array{shape.m, shape.n, shape.k},
                                               [](int side) { return side == 8 || side == 16; });
    if (has_types && has_sides && shape.m <= gpu.subgroup_size && each.scope == VK_SCOPE_SUBGROUP_KHR &&
        shape.m * shape.n * shape.k > best.m * best.n * best.k)
      best = shape;
  }
#endif
  return best;
}

}  // namespace

Features::Features(const VkDeviceCreateInfo& info) {
  if (info.pEnabledFeatures != nullptr) core.features = *info.pEnabledFeatures;
  for (auto* next = static_cast<const VkBaseInStructure*>(info.pNext); next != nullptr; next = next->pNext) {
    const auto take = [&]<class Structure>(Structure& own) {
      if (next->sType == own.sType) own = *reinterpret_cast<const Structure*>(next);
    };
    take(core);
    take(v11);
    take(v12);
    take(v13);
#ifdef VK_KHR_cooperative_matrix
    take(matrices);
#endif
  }
  const auto is_enabled = [&](std::string_view name) {
    return std::ranges::count(std::span(info.ppEnabledExtensionNames, info.enabledExtensionCount), name) > 0;
  };
  has_matrix_extension = is_enabled(kMatrixExtension);
  has_memory_fd_extension = is_enabled(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME);
}

std::vector<const char*> Features::extensions() const {
  std::vector<const char*> names;
  if (has_matrix_extension) names.push_back(kMatrixExtension);
  if (has_memory_fd_extension) names.push_back(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME);
  return names;
}

VkPhysicalDeviceFeatures2* Features::chain() {
  core.pNext = &v11;
  v11.pNext = &v12;
  v12.pNext = &v13;
  v13.pNext = nullptr;
#ifdef VK_KHR_cooperative_matrix
  if (has_matrix_extension) v13.pNext = &matrices;
  matrices.pNext = nullptr;
#endif
  return &core;
}

Features Features::used(std::string_view owner) const {
  Features result;
  result.has_memory_fd_extension = has_memory_fd_extension;
#define IMPASTO_TAKE(structure, name) (result.structure.name = structure.name)
#define IMPASTO_REQUIRE(structure, name) \
  if (IMPASTO_TAKE(structure, name) == 0) fail("{} lacks the feature " #name, owner)
  IMPASTO_REQUIRE(core.features, shaderInt64);
  IMPASTO_REQUIRE(v11, storageBuffer16BitAccess);
  IMPASTO_REQUIRE(v12, storageBuffer8BitAccess);
  IMPASTO_REQUIRE(v12, scalarBlockLayout);
  IMPASTO_REQUIRE(v12, bufferDeviceAddress);
  IMPASTO_REQUIRE(v13, maintenance4);
  if (IMPASTO_TAKE(v12, vulkanMemoryModel) != 0) {
    IMPASTO_REQUIRE(v12, vulkanMemoryModelDeviceScope);
  }
  IMPASTO_TAKE(core.features, shaderFloat64);
  IMPASTO_TAKE(v12, timelineSemaphore);
  const bool has_float16 = IMPASTO_TAKE(v12, shaderFloat16) != 0;
  if (has_float16 && has_matrix_extension && v12.vulkanMemoryModel != 0 && v13.subgroupSizeControl != 0 &&
      v13.computeFullSubgroups != 0) {
#ifdef VK_KHR_cooperative_matrix
    result.has_matrix_extension = IMPASTO_TAKE(matrices, cooperativeMatrix) != 0;
#endif
    IMPASTO_TAKE(v13, subgroupSizeControl);
    IMPASTO_TAKE(v13, computeFullSubgroups);
  }
#undef IMPASTO_REQUIRE
#undef IMPASTO_TAKE
  return result;
}

Gpu::Gpu(const Instance& instance, VkPhysicalDevice device, const std::optional<Features>& enabled)
    : handle(device) {
  instance.vkGetPhysicalDeviceProperties(device, &properties);
  if (properties.apiVersion < VK_API_VERSION_1_3)
    fail("{} has Vulkan 1.{}, and 1.3 is needed; update its driver", properties.deviceName,
         VK_API_VERSION_MINOR(properties.apiVersion));
  const Properties more(instance, device);
  if (more.v12.shaderSignedZeroInfNanPreserveFloat32 == 0)
    fail("{} does not preserve infinity and NaN", properties.deviceName);
  if (enabled) {
    features = enabled->used("the application's Vulkan device");
  } else {
    features.has_matrix_extension = more.has_extension(kMatrixExtension);
    features.has_memory_fd_extension = more.has_extension(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME);
    instance.vkGetPhysicalDeviceFeatures2(device, features.chain());
    features = features.used(properties.deviceName);
  }
  driver = fmt::format("{} {}", more.v12.driverName, more.v12.driverInfo);
  device_uuid = std::to_array(more.v11.deviceUUID);
  driver_uuid = std::to_array(more.v11.driverUUID);
  has_memory_budget = more.has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  can_round_fp16_to_nearest = more.v12.shaderRoundingModeRTEFloat16 != 0 &&
                              more.v12.roundingModeIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  can_preserve_fp16_denormals =
      more.v12.shaderDenormPreserveFloat16 != 0 &&
      more.v12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  max_buffer_bytes = std::min(more.v11.maxMemoryAllocationSize, more.v13.maxBufferSize);

  subgroup_size =
      static_cast<int>(std::min(std::max(32U, more.v13.minSubgroupSize), more.v13.maxSubgroupSize));
  // Intel's matrix units work on subgroups of 16, which also leaves each invocation twice the registers.
  if (properties.vendorID == kIntel) subgroup_size = 16;
  if (features.v12.shaderFloat16 != 0) best_arithmetic = Arithmetic::PackedFp16;
  if (features.has_matrix_extension && has_fast_matrices(*this, more) &&
      (more.v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0)
    matrix = find_matrix_shape(instance, *this);
  if (matrix.m > 0) best_arithmetic = Arithmetic::Matrices;

  if (properties.vendorID == kNvidia || properties.vendorID == kAmd) max_registers = 240;
  repeats_matrix_operands = properties.vendorID == kAmd;
  if (properties.vendorID == kNvidia) {
    unit_shared_bytes = 100 << 10;
    // The gain of streaming depends on the L1 cache and on the compiler, and is known only for NVIDIA's.
    max_streamed_products = 576;
  }
  // Windows resets a GPU after 2 s. These take 0.1 s at 1 TFLOP/s and at 0.1 TFLOP/s.
  const bool is_discrete = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  submission_flops = is_discrete ? 1e11 : 1e10;
  if (const std::uint32_t units = more.multiprocessors.shaderSMCount + more.cores.activeComputeUnitCount;
      units > 0) {
    compute_units = static_cast<int>(units);
    if (is_discrete) submission_flops = units * kUnitSubmissionFlops;
  }
}

void Gpu::leave_room_for_graphics() {
  if (properties.vendorID == kNvidia) unit_shared_bytes = 48 << 10;
}

bool is_software(const Instance& instance, VkPhysicalDevice device) {
  return type_of(instance, device) == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

std::vector<VkPhysicalDevice> physical_devices(const Instance& instance) {
  std::vector<VkPhysicalDevice> devices =
      enumerate(VkPhysicalDevice{}, instance.vkEnumeratePhysicalDevices, instance.handle);
  std::ranges::stable_sort(devices, {}, [&](VkPhysicalDevice device) {
    return std::pair(is_software(instance, device),
                     type_of(instance, device) != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  });
  return devices;
}

}  // namespace impasto::vulkan
