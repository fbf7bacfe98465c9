#include "backends/vulkan/device/api.h"

#include "base/fail.h"
#include "base/out_of_memory.h"
#include "platform/dynamic_library.h"

namespace impasto::vulkan {
namespace {

template <class Pointer>
void assign_function(Pointer& pointer, PFN_vkVoidFunction function, const char* name) {
  if (function == nullptr)
    fail("this Vulkan has no {}; version 1.3 is needed, so update the graphics driver", name);
  pointer = reinterpret_cast<Pointer>(function);
}

Instance create_instance() {
  const PFN_vkGetInstanceProcAddr get_proc_addr = load_vulkan();
  PFN_vkCreateInstance create = nullptr;
  assign_function(create, get_proc_addr(nullptr, "vkCreateInstance"), "vkCreateInstance");
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Impasto",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  const VkResult result = create(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    fail("there is no Vulkan driver; install that of the GPU's maker, or Mesa's (mesa-vulkan-drivers)");
  check(result, "starting");
  return {get_proc_addr, instance};
}

}  // namespace

PFN_vkGetInstanceProcAddr load_vulkan() {
  static const DynamicLibrary loader("vulkan", 1);
  void* entry = loader.find("vkGetInstanceProcAddr");
  if (entry == nullptr) fail("there is no Vulkan loader; install the GPU's driver, and on Linux libvulkan1");
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

Instance::Instance(PFN_vkGetInstanceProcAddr get_proc_addr, VkInstance instance)
    : get_instance_proc_addr(get_proc_addr), handle(instance) {
#define IMPASTO_LOAD(name) assign_function(name, get_proc_addr(instance, #name), #name);
  IMPASTO_VULKAN_INSTANCE_FUNCTIONS(IMPASTO_LOAD)
#undef IMPASTO_LOAD
}

const Instance& Instance::shared() {
  // It is never destroyed, since devices in static objects may outlive it, and so that drivers load only
  // once.
  static const Instance instance = create_instance();
  if (instance.process.is_inherited()) fail_for_fork();
  return instance;
}

void DeviceFunctions::load(const Instance& instance, VkDevice device) {
#define IMPASTO_LOAD(name) assign_function(name, instance.vkGetDeviceProcAddr(device, #name), #name);
  IMPASTO_VULKAN_DEVICE_FUNCTIONS(IMPASTO_LOAD)
#undef IMPASTO_LOAD
}

void fail_for_fork() {
  fail(
      "this process was forked from one that uses Vulkan; start it with spawn, or open the device only after "
      "the fork");
}

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) fail_for_memory("the GPU ran out of memory while {}", action);
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY)
    fail_for_memory("the GPU's driver ran out of memory while {}", action);
  if (result == VK_ERROR_DEVICE_LOST)
    fail("the GPU was lost while {}, as after a driver's reset; open the device again", action);
  fail("Vulkan failed while {}, with the error {}; update the GPU's driver", action,
       static_cast<int>(result));
}

}  // namespace impasto::vulkan
