// Usage: vulkan MODEL.onnx OUTPUT.png
//
// Runs a network as the post-processing pass of a headless Vulkan renderer.
//
// Each frame is rendered to an image, and goes through the network on the renderer's own device and queue.
// Only the last result is read back, to be saved.
#include <impasto/bundled.h>
#include <impasto/frames.h>
#include <impasto/media.h>
#include <impasto/vulkan.h>
#include <vulkan/vulkan.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <stdexcept>

namespace {

constexpr VkExtent2D kSceneSize{320, 180};
constexpr VkFormat kFormat = VK_FORMAT_R8G8B8A8_UNORM;
constexpr int kFrames = 3;

void check(VkResult result) {
  if (result < VK_SUCCESS) throw std::runtime_error("Vulkan failed with the error " + std::to_string(result));
}

/// The application's own Vulkan. To stay short, it leaves its objects to the end of the process.
class Renderer {
 public:
  struct Image {
    VkImageView view = nullptr;
    impasto::VulkanImage plane;
  };

  Renderer() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
    check(vkCreateInstance(&info, nullptr, &instance_));
    std::uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(instance_, &count, &gpu_));
    if (count == 0) throw std::runtime_error("Vulkan finds no device");
    create_device();
    create_pipeline();
    const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    check(vkCreateCommandPool(device_, &pool, nullptr, &pool_));
  }

  impasto::VulkanHost host() const {
    return {reinterpret_cast<void (*)()>(vkGetInstanceProcAddr),
            instance_,
            gpu_,
            device_,
            &device_info_,
            queue_,
            0};
  }

  /// Returns an image in the general layout.
  Image create_image(VkExtent2D size) {
    const VkImageCreateInfo info{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                 .imageType = VK_IMAGE_TYPE_2D,
                                 .format = kFormat,
                                 .extent = {size.width, size.height, 1},
                                 .mipLevels = 1,
                                 .arrayLayers = 1,
                                 .samples = VK_SAMPLE_COUNT_1_BIT,
                                 .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT |
                                          VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT};
    VkImage image = nullptr;
    check(vkCreateImage(device_, &info, nullptr, &image));
    VkMemoryRequirements needs{};
    vkGetImageMemoryRequirements(device_, image, &needs);
    const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size,
                                          device_local_type(needs.memoryTypeBits)};
    VkDeviceMemory memory = nullptr;
    check(vkAllocateMemory(device_, &allocation, nullptr, &memory));
    check(vkBindImageMemory(device_, image, memory, 0));

    const VkImageSubresourceRange whole{VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    const VkImageViewCreateInfo view{.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                     .image = image,
                                     .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                     .format = kFormat,
                                     .subresourceRange = whole};
    Image result{
        .plane = {reinterpret_cast<std::uint64_t>(image), VK_IMAGE_LAYOUT_GENERAL, size.width, size.height}};
    check(vkCreateImageView(device_, &view, nullptr, &result.view));
    submit([&](VkCommandBuffer commands) {
      const VkImageMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                         .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                         .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                         .image = image,
                                         .subresourceRange = whole};
      vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0,
                           0, nullptr, 0, nullptr, 1, &barrier);
    });
    return result;
  }

  void draw(const Image& target, float seconds) {
    submit([&](VkCommandBuffer commands) {
      const VkRenderingAttachmentInfo colour{.sType = VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO,
                                             .imageView = target.view,
                                             .imageLayout = VK_IMAGE_LAYOUT_GENERAL,
                                             .loadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE};
      const VkRenderingInfo pass{.sType = VK_STRUCTURE_TYPE_RENDERING_INFO,
                                 .renderArea = {{}, kSceneSize},
                                 .layerCount = 1,
                                 .colorAttachmentCount = 1,
                                 .pColorAttachments = &colour};
      vkCmdBeginRendering(commands, &pass);
      vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline_);
      vkCmdPushConstants(commands, layout_, VK_SHADER_STAGE_FRAGMENT_BIT, 0, sizeof(seconds), &seconds);
      vkCmdDraw(commands, 3, 1, 0, 0);
      vkCmdEndRendering(commands);
    });
  }

 private:
  /// Enables all features of the core and, where they exist, cooperative matrices. docs/vulkan.md lists those
  /// that Impasto needs. The first queue family is taken to draw and to compute, as it does on desktop GPUs.
  void create_device() {
    features_.pNext = &features11_;
    features11_.pNext = &features12_;
    features12_.pNext = &features13_;
    device_info_ = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                    .pNext = &features_,
                    .queueCreateInfoCount = 1,
                    .pQueueCreateInfos = &queue_info_};
#ifdef VK_KHR_cooperative_matrix
    static const char* const extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    std::uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(gpu_, nullptr, &count, nullptr);
    std::vector<VkExtensionProperties> offered(count);
    vkEnumerateDeviceExtensionProperties(gpu_, nullptr, &count, offered.data());
    if (std::ranges::any_of(
            offered, [](const auto& each) { return std::strcmp(each.extensionName, extension) == 0; })) {
      features13_.pNext = &matrices_;
      device_info_.enabledExtensionCount = 1;
      device_info_.ppEnabledExtensionNames = &extension;
    }
#endif
    vkGetPhysicalDeviceFeatures2(gpu_, &features_);
    features_.features.robustBufferAccess = VK_FALSE;
    check(vkCreateDevice(gpu_, &device_info_, nullptr, &device_));
    vkGetDeviceQueue(device_, 0, 0, &queue_);
  }

  VkPipelineShaderStageCreateInfo load_shader(VkShaderStageFlagBits stage,
                                              const std::filesystem::path& file) const {
    std::vector<std::uint32_t> code(std::filesystem::file_size(file) / 4);
    std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(code.data()), std::ssize(code) * 4);
    const VkShaderModuleCreateInfo info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size() * 4,
                                        .pCode = code.data()};
    VkPipelineShaderStageCreateInfo result{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = stage, .pName = "main"};
    check(vkCreateShaderModule(device_, &info, nullptr, &result.module));
    return result;
  }

  void create_pipeline() {
    const VkPushConstantRange constants{VK_SHADER_STAGE_FRAGMENT_BIT, 0, sizeof(float)};
    const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &constants};
    check(vkCreatePipelineLayout(device_, &layout, nullptr, &layout_));
    const std::array stages{load_shader(VK_SHADER_STAGE_VERTEX_BIT, SHADERS "/vulkan.vert.spv"),
                            load_shader(VK_SHADER_STAGE_FRAGMENT_BIT, SHADERS "/vulkan.frag.spv")};
    const VkPipelineVertexInputStateCreateInfo vertices{
        VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
    const VkPipelineInputAssemblyStateCreateInfo assembly{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    const VkViewport viewport{0, 0, kSceneSize.width, kSceneSize.height, 0, 1};
    const VkRect2D scissor{{}, kSceneSize};
    const VkPipelineViewportStateCreateInfo view{
        VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, nullptr, 0, 1, &viewport, 1, &scissor};
    const VkPipelineRasterizationStateCreateInfo raster{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
    const VkPipelineMultisampleStateCreateInfo samples{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
        .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    const VkPipelineColorBlendAttachmentState opaque{.colorWriteMask = 0xF};
    const VkPipelineColorBlendStateCreateInfo blend{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
        .attachmentCount = 1,
        .pAttachments = &opaque};
    const VkPipelineRenderingCreateInfo target{.sType = VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO,
                                               .colorAttachmentCount = 1,
                                               .pColorAttachmentFormats = &kFormat};
    const VkGraphicsPipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
                                            .pNext = &target,
                                            .stageCount = stages.size(),
                                            .pStages = stages.data(),
                                            .pVertexInputState = &vertices,
                                            .pInputAssemblyState = &assembly,
                                            .pViewportState = &view,
                                            .pRasterizationState = &raster,
                                            .pMultisampleState = &samples,
                                            .pColorBlendState = &blend,
                                            .layout = layout_};
    check(vkCreateGraphicsPipelines(device_, nullptr, 1, &info, nullptr, &pipeline_));
  }

  std::uint32_t device_local_type(std::uint32_t allowed) const {
    VkPhysicalDeviceMemoryProperties memory{};
    vkGetPhysicalDeviceMemoryProperties(gpu_, &memory);
    while ((memory.memoryTypes[std::countr_zero(allowed)].propertyFlags &
            VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0)
      allowed &= allowed - 1;
    return std::countr_zero(allowed);
  }

  template <class Record>
  void submit(const Record& record) {
    const VkCommandBufferAllocateInfo allocation{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                                 pool_, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands = nullptr;
    check(vkAllocateCommandBuffers(device_, &allocation, &commands));
    check(vkBeginCommandBuffer(commands, &begin));
    record(commands);
    check(vkEndCommandBuffer(commands));
    const VkSubmitInfo info{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    check(vkQueueSubmit(queue_, 1, &info, nullptr));
  }

  static constexpr float kPriority = 1;

  VkInstance instance_ = nullptr;
  VkPhysicalDevice gpu_ = nullptr;
  VkPhysicalDeviceFeatures2 features_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features features11_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features features13_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
#endif
  VkDeviceQueueCreateInfo queue_info_{
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &kPriority};
  VkDeviceCreateInfo device_info_{};
  VkDevice device_ = nullptr;
  VkQueue queue_ = nullptr;
  VkPipelineLayout layout_ = nullptr;
  VkPipeline pipeline_ = nullptr;
  VkCommandPool pool_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) try {
  using namespace impasto;
  if (argc != 3) throw std::runtime_error("usage: vulkan MODEL.onnx OUTPUT.png");
  Renderer renderer;
  const Queue queue{Device(renderer.host())};
  FrameSession session(load_model(argv[1]), queue);

  Renderer::Image scene = renderer.create_image(kSceneSize);
  const Texture frame{{.layout = Layout::Rgba, .opaque = true},
                      {kSceneSize.width, kSceneSize.height},
                      {Plane{&scene.plane}},
                      Memory::VulkanImage};
  Texture result = session.result_for(frame);
  Renderer::Image filtered = renderer.create_image(
      {static_cast<std::uint32_t>(result.size.width), static_cast<std::uint32_t>(result.size.height)});
  result.planes[0].data = &filtered.plane;

  // On one queue, the order of submission is all that is needed. With two, use `wait_for_semaphore` and
  // `signal_semaphore`.
  Fence fence;
  for (int index = 0; index < kFrames; ++index) {
    renderer.draw(scene, static_cast<float>(index) / 30);
    fence = session.enqueue(frame, result);
  }
  fence.wait();

  const Tensor pixels(DataType::UInt8, {result.size.height, result.size.width, 3});
  const Texture on_host = Texture::of(pixels);
  Converter converter(queue);
  converter.to_textures(converter.to_tensor({&result, 1}), {&on_host, 1}).wait();
  write_picture(argv[2], {pixels});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
