// Tests the Vulkan back end on an application's device. That application hands out wrappers of Vulkan's
// functions, which trace the commands and plant a driver's faults.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>

#include <deque>
#include <fstream>
#include <set>

#include "backends/convolution_case.h"
#include "backends/vulkan/device/recorder.h"
#include "backends/vulkan_host.h"
#include "formats/onnx_writer.h"
#include "impasto/impasto.h"
#include "platform/file_system.h"
#include "runtime/helpers.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

using testing::HasSubstr;

struct Driver {
  std::string trace;  ///< A 'd' for each dispatch, and a '|' for each barrier between dispatches.
  std::atomic<int> submissions = 0;
  std::atomic<int> pipelines = 0;
  std::int64_t groups = 0;
  bool skips_dispatches = false;
  bool has_broken_matrices = false;
  std::atomic<bool> is_lost = false;
  VkDeviceSize max_allocation = VK_WHOLE_SIZE;

  std::mutex mutex;
  std::set<VkPipeline> matrix_pipelines;
  VkPipeline bound = nullptr;
};

std::optional<Driver> driver;
vulkan::DeviceFunctions real;

/// Returns the wrapper of one of a device's functions, or null if it has none.
PFN_vkVoidFunction wrapper_named(std::string_view name) {
  const auto erased = [](auto lambda) { return reinterpret_cast<PFN_vkVoidFunction>(+lambda); };
  static const std::map<std::string_view, PFN_vkVoidFunction> wrappers{
      {"vkCmdBindPipeline",
       erased([](VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
         const std::scoped_lock lock(driver->mutex);
         real.vkCmdBindPipeline(commands, point, driver->bound = pipeline);
       })},
      {"vkCmdDispatch",
       erased([](VkCommandBuffer commands, std::uint32_t x, std::uint32_t y, std::uint32_t z) {
         const std::scoped_lock lock(driver->mutex);
         driver->trace += 'd';
         driver->groups += x;
         const bool is_broken =
             driver->has_broken_matrices && driver->matrix_pipelines.contains(driver->bound);
         if (!driver->skips_dispatches && !is_broken) real.vkCmdDispatch(commands, x, y, z);
       })},
      {"vkCmdPipelineBarrier",
       erased([](VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to,
                 VkDependencyFlags flags, std::uint32_t count, const VkMemoryBarrier* memory,
                 std::uint32_t buffer_count, const VkBufferMemoryBarrier* buffers, std::uint32_t image_count,
                 const VkImageMemoryBarrier* images) {
         const std::scoped_lock lock(driver->mutex);
         if (from == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) driver->trace += '|';
         real.vkCmdPipelineBarrier(commands, from, to, flags, count, memory, buffer_count, buffers,
                                   image_count, images);
       })},
      {"vkCreateComputePipelines", erased([](VkDevice device, VkPipelineCache cache, std::uint32_t count,
                                             const VkComputePipelineCreateInfo* info,
                                             const VkAllocationCallbacks* allocator, VkPipeline* made) {
         const VkResult result = real.vkCreateComputePipelines(device, cache, count, info, allocator, made);
         const std::scoped_lock lock(driver->mutex);
         ++driver->pipelines;
         if (info->stage.pNext != nullptr) driver->matrix_pipelines.insert(*made);
         return result;
       })},
      {"vkQueueSubmit",
       erased([](VkQueue queue, std::uint32_t count, const VkSubmitInfo* info, VkFence fence) {
         ++driver->submissions;
         return real.vkQueueSubmit(queue, count, info, fence);
       })},
      {"vkWaitForFences", erased([](VkDevice device, std::uint32_t count, const VkFence* fences, VkBool32 all,
                                    std::uint64_t timeout) {
         const VkResult result = real.vkWaitForFences(device, count, fences, all, timeout);
         return driver->is_lost ? VK_ERROR_DEVICE_LOST : result;
       })},
      {"vkAllocateMemory", erased([](VkDevice device, const VkMemoryAllocateInfo* info,
                                     const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
         return info->allocationSize > driver->max_allocation
                    ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                    : real.vkAllocateMemory(device, info, allocator, memory);
       })}};
  const auto found = wrappers.find(name);
  return found != wrappers.end() ? found->second : nullptr;
}

PFN_vkVoidFunction wrapped_device_function(VkDevice device, const char* name) {
  return wrapper_named(name) != nullptr ? wrapper_named(name)
                                        : validated_instance().vkGetDeviceProcAddr(device, name);
}

PFN_vkVoidFunction wrapped_instance_function(VkInstance instance, const char* name) {
  if (name == std::string_view("vkGetDeviceProcAddr"))
    return reinterpret_cast<PFN_vkVoidFunction>(wrapped_device_function);
  return validated_instance().get_instance_proc_addr(instance, name);
}

#define IMPASTO_DEVICE_FUNCTION(name) \
  reinterpret_cast<PFN_##name>(wrapped_device_function(vk_->handle(), #name))

class VulkanDevice : public testing::Test {
 protected:
  void SetUp() override {
    try {
      const std::vector<VkPhysicalDevice> devices = vulkan::physical_devices(validated_instance());
      if (devices.empty()) GTEST_SKIP() << "Vulkan finds no device";
      vk_ = std::make_shared<vulkan::LogicalDevice>(validated_instance(), devices[0]);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    real = *vk_;
    driver.emplace();
    features_ = vk_->gpu().features;
    extensions_ = features_.extensions();
    info_ = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
             .pNext = features_.chain(),
             .enabledExtensionCount = static_cast<std::uint32_t>(extensions_.size()),
             .ppEnabledExtensionNames = extensions_.data()};
    vk_->vkGetDeviceQueue(vk_->handle(), vk_->queue_family(), 0, &queue_);
  }

  VulkanHost host() const {
    return {reinterpret_cast<void (*)()>(wrapped_instance_function),
            validated_instance().handle,
            vk_->gpu().handle,
            vk_->handle(),
            &info_,
            queue_,
            vk_->queue_family()};
  }

  std::filesystem::path cache_file() const {
    const VkPhysicalDeviceProperties& properties = vk_->gpu().properties;
    return cache_folder() / "impasto" /
           fmt::format("vulkan-{:04x}-{:04x}.bin", properties.vendorID, properties.deviceID);
  }

  /// Runs commands of the application's own, and waits for them.
  void run_commands(const std::function<void(VkCommandBuffer)>& record,
                    std::span<const ExternalSemaphore> waits = {},
                    std::span<const ExternalSemaphore> signals = {}) {
    vulkan::Recorder recorder(std::make_shared<vulkan::Context>(vk_), vulkan::Recorder::Use::Once);
    record(recorder.commands());
    recorder.submit(waits, signals);
    recorder.wait();
  }

  std::shared_ptr<vulkan::LogicalDevice> vk_;
  vulkan::Features features_;
  std::vector<const char*> extensions_;
  VkDeviceCreateInfo info_{};
  VkQueue queue_ = nullptr;
};

TEST_F(VulkanDevice, TheValidationLayerCatchesAPlantedRace) {
  if (!has_validation_layer()) GTEST_SKIP() << "the validation layer is not installed";
  const auto memory = std::make_shared<vulkan::Allocator>(vk_)->allocate(vulkan::MemoryKind::Device, 64);
  const auto fill_twice = [&](VkCommandBuffer commands) {
    for (const std::uint32_t word : {1, 2})
      IMPASTO_DEVICE_FUNCTION(vkCmdFillBuffer)(commands, memory->buffer, memory->offset, 64, word);
  };
  EXPECT_NONFATAL_FAILURE(run_commands(fill_twice), "WRITE_AFTER_WRITE");
}

// The validation layer cannot follow device addresses, and a software device runs dispatches one by one, so
// neither would notice a missing barrier.
TEST_F(VulkanDevice, BarriersStandExactlyBetweenDispatchesThatConflict) {
  const Device device(host());
  Backend& backend = Internals::backend(device);
  Program program;
  const View from = program.allocate(DataType::Float32, {64});
  WeightCache weights;
  const auto kernel =
      backend.compile(Elementwise{.inputs = {from}, .output = program.allocate(DataType::Float32, {64})},
                      {program, Precision::Fp32, weights});
  const std::unique_ptr<Buffer> buffer = backend.allocate(4096);
  const auto trace_of = [&](const std::vector<std::pair<std::size_t, std::size_t>>& copies) {
    std::deque<std::array<Location, 2>> places;
    std::deque<std::array<BufferRange, 2>> ranges;
    std::vector<Dispatch> dispatches;
    for (const auto& [source, target] : copies) {
      const auto& ends = places.emplace_back(
          std::array{Location{buffer.get(), 256 * source}, Location{buffer.get(), 256 * target}});
      const std::span accesses =
          ranges.emplace_back(std::array{BufferRange{ends[0], 256}, BufferRange{ends[1], 256}});
      dispatches.push_back({.kernel = kernel.get(),
                            .storages = ends,
                            .range = {0, 1},
                            .reads = accesses.first(1),
                            .writes = accesses.last(1)});
    }
    driver->trace.clear();
    backend.create_queue(std::nullopt)->record(dispatches);
    return driver->trace;
  };
  EXPECT_EQ(trace_of({{0, 1}, {0, 2}, {3, 4}}), "ddd");
  EXPECT_EQ(trace_of({{0, 1}, {2, 3}, {1, 4}, {3, 5}}), "dd|dd") << "a read after a write";
  EXPECT_EQ(trace_of({{0, 1}, {2, 3}, {4, 0}}), "dd|d") << "a write after a read";
  EXPECT_EQ(trace_of({{0, 1}, {2, 1}, {1, 3}}), "d|d|d") << "a write after a write";
}

TEST_F(VulkanDevice, ALongLayerIsCutIntoSeveralSubmissions) {
  const Device device(host());
  Backend& backend = Internals::backend(device);
  constexpr std::int64_t kSide = 8192;
  Program program;
  const View matrix = broadcast(program.allocate(DataType::Float32, {kSide}), {kSide, kSide});
  WeightCache weights;
  const auto kernel = backend.compile(MatMul{matrix, matrix, matrix}, {program, Precision::Fp32, weights});
  const std::unique_ptr<Buffer> buffer = backend.allocate(4 * kSide);
  const Location storage{buffer.get()};
  const std::unique_ptr<CommandQueue> queue = backend.create_queue(std::nullopt);
  driver.emplace().skips_dispatches = true;
  queue->run(
      {{Dispatch{.kernel = kernel.get(), .storages = {&storage, 1}, .range = {0, kernel->work_items()}}}});
  queue->finish();
  EXPECT_EQ(driver->groups, kernel->work_items());
  EXPECT_NEAR(driver->submissions, 2.0 * kSide * kSide * kSide / vk_->gpu().submission_flops,
              0.1 * driver->submissions + 1);
}

TEST_F(VulkanDevice, OnlyAPlanThatIsLoadedCompilesItsPipelines) {
  const Device device(host());
  Session session(multiplier({3}), device);
  const int before = driver->pipelines;
  Program program;
  const View from = program.allocate(DataType::Float32, {64});
  WeightCache weights;
  Internals::backend(device).compile(
      Elementwise{.inputs = {from}, .output = program.allocate(DataType::Float32, {64})},
      {program, Precision::Fp32, weights});
  EXPECT_EQ(driver->pipelines, before);

  const NamedTensors inputs = square(20, 2);
  session.prepare(inputs);
  const int prepared = driver->pipelines;
  EXPECT_GT(prepared, before);
  session.run(inputs);
  EXPECT_LE(driver->pipelines - prepared, 1) << "only the shader that copies may still be missing";
}

TEST_F(VulkanDevice, BrokenMatricesFallBackWithANote) {
  if (vk_->gpu().best_arithmetic != vulkan::Arithmetic::Matrices)
    GTEST_SKIP() << "the device has no matrices";
  std::filesystem::remove(cache_file());
  driver->has_broken_matrices = true;
  const Device device(host());
  EXPECT_THAT(device.note(), HasSubstr("fails a test of cooperative matrices"));
  EXPECT_THAT(device.description(), HasSubstr("packed fp16"));
  EXPECT_TRUE(is_filled(Session(multiplier({3}), device).run(square(20, 2))[0], {1, 4, 20, 20}, 6));

  std::filesystem::remove(cache_file());
  driver->skips_dispatches = true;
  EXPECT_THAT(refusal_of([&] { Device{host()}; }), HasSubstr("fails a test in fp32"));
}

// The self-test relies on this, whatever the cost model makes of its layer.
TEST_F(VulkanDevice, ALayerOf32InputsStreamsItsWeightsIfTheDeviceCan) {
  std::shared_ptr<Backend> backend;
  try {
    backend = validated_vulkan_backend(vulkan::Arithmetic::Matrices, WeightPath::Streamed);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  for (const int side : {1, 18, 100}) {
    Case data(side, /*fp16=*/true);
    const Convolution conv = build(data, {side, side, {{32}}, 48, padded(3)});
    WeightCache weights;
    EXPECT_THAT(backend->compile(conv, {data.program(), Precision::Fp16, weights})->name(),
                HasSubstr("weights streamed"));
  }
}

TEST_F(VulkanDevice, TheSelfTestRunsOnceAndADamagedCacheIsHarmless) {
  const auto tests_itself = [&] {
    driver->trace.clear();
    return Device(host()).note().empty() && !driver->trace.empty();
  };
  tests_itself();
  EXPECT_FALSE(tests_itself());
  std::fstream(cache_file(), std::ios::in | std::ios::out | std::ios::binary).seekp(12).write("damage", 6);
  EXPECT_TRUE(tests_itself());
  EXPECT_FALSE(tests_itself());
  std::filesystem::resize_file(cache_file(), 5);
  EXPECT_TRUE(tests_itself());
}

TEST_F(VulkanDevice, ALostDeviceIsAnErrorForAllLaterWork) {
  const Device device(host());
  Session session(multiplier({3}), device);
  Tensor result = session.run(square(20, 2))[0];
  driver->is_lost = true;
  EXPECT_THAT(refusal_of([&] { session.enqueue(square(20, 2), {&result, 1}).wait(); }),
              HasSubstr("the GPU was lost"));
  driver->is_lost = false;
  EXPECT_THAT(refusal_of([&] { session.run(square(20, 2)); }), HasSubstr("the GPU was lost"));
}

TEST_F(VulkanDevice, ALackOfMemoryIsAnErrorThatTheDeviceSurvives) {
  const Device device(host());
  driver->max_allocation = 0;
  EXPECT_THAT(refusal_of([&] { DeviceTensor(device, DataType::UInt8, {100 << 20}); }),
              HasSubstr("not enough GPU memory"));
  driver->max_allocation = VK_WHOLE_SIZE;
  EXPECT_TRUE(is_filled(Session(multiplier({3}), device).run(square(20, 2))[0], {1, 4, 20, 20}, 6));
}

TEST_F(VulkanDevice, ASignalFollowsTheCopyToOrdinaryHostMemory) {
  const auto semaphore =
      vk_->create(IMPASTO_DEVICE_FUNCTION(vkCreateSemaphore), IMPASTO_DEVICE_FUNCTION(vkDestroySemaphore),
                  {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO});
  const auto handle = reinterpret_cast<std::uint64_t>(semaphore.get());
  const Queue queue{Device(host())};
  Session session(multiplier({3}), queue);
  Tensor result = filled({1, 4, 100, 100}, 0);
  const Fence fence = session.enqueue(square(100, 2), {&result, 1});
  signal_semaphore(queue, handle);
  EXPECT_TRUE(fence.done() && is_filled(result, result.shape(), 6));
  run_commands([](VkCommandBuffer /*commands*/) {}, {{{handle}}});
}

TEST_F(VulkanDevice, AMissingFeatureIsNamed) {
  features_.v12.bufferDeviceAddress = VK_FALSE;
  EXPECT_THAT(refusal_of([&] { Device{host()}; }), HasSubstr("lacks the feature bufferDeviceAddress"));
  EXPECT_THAT(refusal_of([&] { Device{VulkanHost()}; }), HasSubstr("needs all of its handles"));
}

TEST_F(VulkanDevice, AutoNeverTakesASoftwareDevice) {
  if (!is_vulkan_software()) GTEST_SKIP() << "the machine has a GPU";
  EXPECT_THAT(Device().name(), testing::Not(HasSubstr("vulkan")));
}

TEST_F(VulkanDevice, TheCApiFiltersAnImageInPlaceBetweenTwoSemaphores) {
  constexpr std::uint32_t kWidth = 21;
  constexpr std::uint32_t kHeight = 10;
  const auto image =
      vk_->create(IMPASTO_DEVICE_FUNCTION(vkCreateImage), IMPASTO_DEVICE_FUNCTION(vkDestroyImage),
                  {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                   .imageType = VK_IMAGE_TYPE_2D,
                   .format = VK_FORMAT_B8G8R8A8_UNORM,
                   .extent = {kWidth, kHeight, 1},
                   .mipLevels = 1,
                   .arrayLayers = 1,
                   .samples = VK_SAMPLE_COUNT_1_BIT,
                   .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT});
  VkMemoryRequirements needs{};
  IMPASTO_DEVICE_FUNCTION(vkGetImageMemoryRequirements)(vk_->handle(), image.get(), &needs);
  const auto memory = vk_->create(vk_->vkAllocateMemory, vk_->vkFreeMemory,
                                  {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size,
                                   static_cast<std::uint32_t>(std::countr_zero(needs.memoryTypeBits))});
  IMPASTO_DEVICE_FUNCTION(vkBindImageMemory)(vk_->handle(), image.get(), memory.get(), 0);
  const VkSemaphoreTypeCreateInfo timeline{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                           VK_SEMAPHORE_TYPE_TIMELINE};
  const auto semaphore =
      vk_->create(IMPASTO_DEVICE_FUNCTION(vkCreateSemaphore), IMPASTO_DEVICE_FUNCTION(vkDestroySemaphore),
                  {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline});
  const auto handle = reinterpret_cast<std::uint64_t>(semaphore.get());

  const auto pixels = std::make_shared<vulkan::Allocator>(vk_)->allocate(vulkan::MemoryKind::Host,
                                                                         std::size_t{4} * kWidth * kHeight);
  const std::span samples(reinterpret_cast<std::uint8_t*>(pixels->mapped), std::size_t{4} * kWidth * kHeight);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = i % 4 == 3 ? 255 : i % 251;
  const VkBufferImageCopy region{.bufferOffset = pixels->offset,
                                 .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                 .imageExtent = {kWidth, kHeight, 1}};
  run_commands(
      [&](VkCommandBuffer commands) {
        const VkImageMemoryBarrier to_general{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                              .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                              .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                              .image = image.get(),
                                              .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
        vk_->vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                  0, 0, nullptr, 0, nullptr, 1, &to_general);
        vk_->vkCmdCopyBufferToImage(commands, pixels->buffer, image.get(), VK_IMAGE_LAYOUT_GENERAL, 1,
                                    &region);
      },
      {}, {{{handle, 1}}});

  ModelBuilder builder;
  const std::string x =
      builder.input("x", DataType::Float32, {1, 3, TensorInfo::kAnySize, TensorInfo::kAnySize});
  builder.output("y", builder.add("Sub", {builder.constant(filled({1}, 1)), x}));
  const std::string onnx = write_onnx(Internals::state(builder.build()).graph);
  int locks = 0;
  const auto count_lock = [](void* count) { ++*static_cast<int*>(count); };
  const VulkanHost own = host();
  const ImpastoVulkanHost given{sizeof(given), own.get_instance_proc_addr,
                                own.instance,  own.physical_device,
                                own.device,    own.create_info,
                                own.queue,     own.queue_family,
                                count_lock,    count_lock,
                                &locks};
  ImpastoVulkanImage plane{reinterpret_cast<std::uint64_t>(image.get()), VK_IMAGE_LAYOUT_GENERAL, kWidth,
                           kHeight};
  const ImpastoFrame frame{kWidth,   kHeight, IMPASTO_BGRA,         IMPASTO_UINT8,
                           {&plane}, {},      IMPASTO_VULKAN_IMAGE, IMPASTO_OPAQUE};
  ImpastoDevice* device = nullptr;
  ImpastoQueue* queue = nullptr;
  ImpastoModel* model = nullptr;
  ImpastoFilter* filter = nullptr;
  ImpastoFence* fence = nullptr;
  ASSERT_TRUE(impasto_device_open_vulkan(&given, 2, &device) == IMPASTO_OK &&
              impasto_queue_create(device, &queue) == IMPASTO_OK &&
              impasto_model_from_bytes(onnx.data(), onnx.size(), &model) == IMPASTO_OK &&
              impasto_filter_create(model, queue, nullptr, &filter) == IMPASTO_OK &&
              impasto_queue_wait_for_semaphore(queue, handle, 1) == IMPASTO_OK &&
              impasto_filter_run(filter, &frame, &frame, &fence) == IMPASTO_OK &&
              impasto_queue_signal_semaphore(queue, handle, 2) == IMPASTO_OK)
      << impasto_last_error();

  run_commands(
      [&](VkCommandBuffer commands) {
        vk_->vkCmdCopyImageToBuffer(commands, image.get(), VK_IMAGE_LAYOUT_GENERAL, pixels->buffer, 1,
                                    &region);
      },
      {{{handle, 2}}});
  for (std::size_t i = 0; i < samples.size(); ++i)
    ASSERT_EQ(samples[i], i % 4 == 3 ? 255 : 255 - i % 251) << i;
  EXPECT_EQ(impasto_fence_wait(fence), IMPASTO_OK);
  EXPECT_GT(locks, 0);

  plane.height = kHeight - 1;
  EXPECT_EQ(impasto_filter_run(filter, &frame, &frame, nullptr), IMPASTO_ERROR);
  EXPECT_THAT(impasto_last_error(), HasSubstr("does not hold 10 rows"));
  impasto_fence_release(fence);
  impasto_filter_release(filter);
  impasto_model_release(model);
  impasto_queue_release(queue);
  impasto_device_release(device);
}

}  // namespace
}  // namespace impasto
