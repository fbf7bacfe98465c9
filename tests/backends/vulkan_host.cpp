#include "backends/vulkan_host.h"

#include <gtest/gtest.h>

#include <map>

#include "base/fail.h"

namespace impasto {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

VKAPI_ATTR VkBool32 VKAPI_CALL fail_test(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                         VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                         const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  // With Debian 12's loader and NVIDIA's driver, this warning comes for a function that we never ask for.
  const bool is_foreign = data->pMessageIdName != nullptr &&
                          data->pMessageIdName == std::string_view("WARNING-vkGetDeviceProcAddr-device");
  if (!is_foreign) ADD_FAILURE() << data->pMessage;
  return VK_FALSE;
}

#define IMPASTO_FIND(instance, name) reinterpret_cast<PFN_##name>(vulkan::load_vulkan()(instance, #name))

vulkan::Instance create_validated_instance() {
  const std::array extensions{VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const VkValidationFeatureEnableEXT hazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT, nullptr, 1, &hazards};
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  if (has_validation_layer())
    info = {info.sType,        &features,        0, &application, 1, &kValidationLayer,
            extensions.size(), extensions.data()};
  VkInstance instance = nullptr;
  vulkan::check(IMPASTO_FIND(nullptr, vkCreateInstance)(&info, nullptr, &instance), "starting");
  if (has_validation_layer()) {
    const VkDebugUtilsMessengerCreateInfoEXT messages{
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity =
            VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = fail_test};
    VkDebugUtilsMessengerEXT messenger = nullptr;
    vulkan::check(
        IMPASTO_FIND(instance, vkCreateDebugUtilsMessengerEXT)(instance, &messages, nullptr, &messenger),
        "starting");
  }
  return {vulkan::load_vulkan(), instance};
}

VkPhysicalDevice first_device() {
  const std::vector<VkPhysicalDevice> devices = vulkan::physical_devices(validated_instance());
  if (devices.empty()) fail("Vulkan finds no device");
  return devices[0];
}

}  // namespace

bool has_validation_layer() {
  return std::ranges::any_of(
      vulkan::enumerate(VkLayerProperties{}, IMPASTO_FIND(nullptr, vkEnumerateInstanceLayerProperties)),
      [](const VkLayerProperties& layer) { return layer.layerName == std::string_view(kValidationLayer); });
}

const vulkan::Instance& validated_instance() {
  static const vulkan::Instance instance = create_validated_instance();
  return instance;
}

bool is_vulkan_software() { return vulkan::is_software(validated_instance(), first_device()); }

std::shared_ptr<Backend> validated_vulkan_backend(vulkan::Arithmetic arithmetic, WeightPath path) {
  constexpr int kSoftwareProducts = 36;  // Lavapipe takes minutes to compile a long streamed stage.
  // These are never destroyed, since the layer's own static objects may be gone by then.
  static auto& opened = *new std::map<std::pair<vulkan::Arithmetic, WeightPath>, std::shared_ptr<Backend>>;
  std::shared_ptr<Backend>& backend = opened[{arithmetic, path}];
  if (backend) return backend;
  vulkan::Gpu gpu(validated_instance(), first_device());
  if (gpu.best_arithmetic < arithmetic) fail("the device lacks this arithmetic");
  if (path == WeightPath::Streamed && is_vulkan_software()) gpu.max_streamed_products = kSoftwareProducts;
  if (path == WeightPath::SharedMemory) gpu.max_streamed_products = 0;
  if (path == WeightPath::Streamed && !gpu.streams_weights()) fail("the device does not stream weights");
  const auto device = std::make_shared<vulkan::LogicalDevice>(validated_instance(), gpu);
  try {
    backend = vulkan::open_on(device, arithmetic, "vulkan", 2);
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
    throw;
  }
  EXPECT_EQ(backend->note(), "");
  return backend;
}

}  // namespace impasto
