#include "backends/vulkan/vulkan_backend.h"

#include <atomic>
#include <cstdlib>
#include <set>

#include "backends/vulkan/device/gl_storage.h"
#include "backends/vulkan/device/queue.h"
#include "backends/vulkan/kernels/block_shape.h"
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/open.h"
#include "backends/vulkan/self_test.h"
#include "base/fail.h"
#include "platform/thread_pool.h"

namespace impasto {
namespace vulkan {
namespace {

/// Estimates a primitive's time in FLOPs, for the size of submissions.
double estimate_work(const Primitive& primitive) {
  constexpr double kFlopsPerElement = 64;
  double elements = 0;
  for (const std::vector<const View*>& views : {inputs_of(primitive), outputs_of(primitive)}) {
    for (const View* view : views) elements += static_cast<double>(distinct_count(*view));
  }
  return flop_count(primitive) + kFlopsPerElement * elements;
}

class VulkanBackend final : public Backend, public GlInterop {
 public:
  VulkanBackend(std::shared_ptr<Context> context, std::shared_ptr<Uploader> uploader, Arithmetic fastest,
                std::string name, int threads, std::string note = {})
      : context_(std::move(context)),
        uploader_(std::move(uploader)),
        fastest_(fastest),
        name_(std::move(name)),
        threads_(threads),
        note_(std::move(note)) {}

  std::string name() const override { return name_; }
  std::string description() const override {
    const bool is_software = gpu().properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    return fmt::format("{}{}, {}", gpu().properties.deviceName, is_software ? " in software" : "",
                       name_of(fastest_));
  }
  std::string note() const override { return note_; }

  Capabilities capabilities() const override {
    Capabilities own{.kind = DeviceKind::Gpu,
                     .max_buffer_bytes = gpu().max_buffer_bytes - 2 * kStorageAlignment,
                     .has_float64 = gpu().features.core.features.shaderFloat64 != 0,
                     .has_parallel_for = false,
                     .subgroup_size = gpu().subgroup_size};
    if (fastest_ == Arithmetic::Matrices) own.matrix_shapes = {gpu().matrix};
    return own;
  }

  Precision resolve(Precision requested) const override {
    if (requested == Precision::Bf16) fail("bf16 is a precision of the CPU; on a GPU use fp16 or fp32");
    return requested == Precision::Auto ? Precision::Fp16 : requested;
  }

  bool stores_fp16(Precision precision) const override { return precision == Precision::Fp16; }
  bool prefers_phases(const Convolution& /*conv*/, Precision /*precision*/) const override { return true; }
  /// A GEMM loads 16 bytes at a time.
  int pixel_alignment(Precision precision) const override { return stores_fp16(precision) ? 8 : 1; }

  bool accepts(const Primitive& fused, Precision precision) const override {
    return std::visit(
        Overloaded{
            [&](const Convolution& conv) { return fits_shader(conv, arithmetic_at(precision, fastest_)); },
            [](const Resample& resample) {
              return is_pixel_type(resample.input.type) && is_pixel_type(resample.output.type);
            },
            [](const auto& other) {
              if constexpr (requires { fits_shader(other); }) return fits_shader(other);
              return true;
            }},
        fused);
  }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return context_->allocator->allocate(MemoryKind::Device, bytes);
  }
  std::size_t available_memory() const override {
    context_->device->require_usable();
    return context_->allocator->available_bytes();
  }

  Tensor host_tensor(DataType type, Shape shape) override {
    const std::shared_ptr<Allocation> memory =
        context_->allocator->allocate(MemoryKind::Host, element_count(shape) * size_of(type));
    return {type, std::move(shape), {memory, memory->mapped}};
  }

  void require_access(Memory memory) const override {
    context_->device->require_usable();
    if (memory == Memory::CudaArray || memory == Memory::OpenGl)
      fail(
          "the device {} takes Vulkan's images and buffers and OpenGL's pixel buffers, and no arrays or "
          "OpenGL textures",
          name_);
  }

  std::unique_ptr<SharedStorage> share_storage(unsigned /*buffer*/, std::size_t bytes) override {
    return export_gl_storage(*context_, bytes);
  }

  std::unique_ptr<CommandQueue> create_queue(std::optional<void*> native_stream) override {
    if (native_stream) fail("the device {} has no streams; make the queue without one", name_);
    return make_queue(context_, uploader_);
  }

  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) override {
    auto kernel =
        std::make_unique<ShaderKernel>(*context_, *uploader_, fastest_, estimate_work(primitive), threads_);
    std::visit(
        Overloaded{
            [&](const Convolution& conv) { add_passes(*kernel, conv, context); },
            [&](const MatMul& matmul) { add_passes(*kernel, matmul, context.precision); },
            [&](const Attention& attention) { add_passes(*kernel, attention, context.precision); },
            [&](const ChannelAttention& attention) { add_passes(*kernel, attention, context.precision); },
            [](const Concat& /*concat*/) { fail("a concatenation was not expanded"); },
            [&](const auto& other) { add_passes(*kernel, other); }},
        primitive);
    return kernel;
  }

  void run_compile_jobs(std::size_t count, const std::function<void(std::size_t)>& job) override {
    ThreadPool pool(static_cast<int>(std::clamp<std::size_t>(count, 1, threads_)));
    pool.run(static_cast<std::int64_t>(count), [&](std::int64_t index, int /*thread*/) { job(index); });
    uploader_->flush();
  }

  void finalize(std::span<const std::unique_ptr<Kernel>> kernels) override {
    std::set<Specialization> distinct;
    for (const std::unique_ptr<Kernel>& kernel : kernels) {
      for (Specialization& pipeline : static_cast<const ShaderKernel&>(*kernel).pipelines())
        distinct.insert(std::move(pipeline));
    }
    // The slowest start first, so that no thread ends alone.
    std::vector pipelines(distinct.begin(), distinct.end());
    std::ranges::stable_sort(pipelines, std::greater(), &Specialization::unrolled_products);
    std::atomic<std::size_t> next = 0;
    run_compile_jobs(pipelines.size(),
                     [&](std::size_t /*job*/) { context_->pipelines.get(pipelines[next++]); });
    context_->pipelines.save();
  }

 private:
  const Gpu& gpu() const { return context_->device->gpu(); }

  std::shared_ptr<Context> context_;
  std::shared_ptr<Uploader> uploader_;
  Arithmetic fastest_;
  std::string name_;
  int threads_;
  std::string note_;
};

}  // namespace

Arithmetic allowed_arithmetic() {
  const char* setting = std::getenv("IMPASTO_VULKAN_ARITHMETIC");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name.empty() || name == "matrices") return Arithmetic::Matrices;
  if (name != "fp16" && name != "fp32")
    fail("IMPASTO_VULKAN_ARITHMETIC is matrices, fp16 or fp32, not '{}'", name);
  return name == "fp16" ? Arithmetic::PackedFp16 : Arithmetic::Fp32;
}

std::shared_ptr<Backend> open_on(std::shared_ptr<LogicalDevice> device, Arithmetic allowed,
                                 const std::string& name, int threads) {
  const auto context = std::make_shared<Context>(std::move(device));
  const Gpu& gpu = context->device->gpu();
  std::string note;
  for (Arithmetic arithmetic = std::min(allowed, gpu.best_arithmetic);;
       arithmetic = static_cast<Arithmetic>(code_of(arithmetic) - 1)) {
    auto backend = std::make_shared<VulkanBackend>(context, std::make_shared<Uploader>(context), arithmetic,
                                                   name, threads, note);
    if (context->pipelines.has_passed_test(arithmetic)) return backend;
    const std::optional<std::string> fault = run_self_test(*backend);
    if (!fault) {
      context->pipelines.set_passed_test(arithmetic);
      context->pipelines.save();
      return backend;
    }
    context->device->require_usable();
    if (arithmetic == Arithmetic::Fp32)
      fail("the driver of {} fails a test in fp32 ({}); update it", gpu.properties.deviceName, *fault);
    note = fmt::format(
        "the driver of {} fails a test of {} ({}), so a slower path is used; a newer driver may mend that",
        gpu.properties.deviceName, name_of(arithmetic), *fault);
  }
}

std::shared_ptr<Backend> open_untested(std::shared_ptr<Context> context, std::shared_ptr<Uploader> uploader) {
  const Arithmetic arithmetic = std::min(allowed_arithmetic(), context->device->gpu().best_arithmetic);
  return std::make_shared<VulkanBackend>(std::move(context), std::move(uploader), arithmetic, "vulkan", 1);
}

}  // namespace vulkan

int count_vulkan_devices() {
  const auto count = static_cast<int>(vulkan::physical_devices(vulkan::Instance::shared()).size());
  if (count == 0)
    fail("Vulkan finds no device; install the driver of the GPU's maker, or Mesa's (mesa-vulkan-drivers)");
  return count;
}

int count_vulkan_gpus() {
  const vulkan::Instance& instance = vulkan::Instance::shared();
  const auto count = std::ranges::count_if(vulkan::physical_devices(instance), [&](VkPhysicalDevice device) {
    return !vulkan::is_software(instance, device);
  });
  if (count == 0)
    fail("Vulkan finds no GPU; install the driver of the GPU's maker, or Mesa's (mesa-vulkan-drivers)");
  return static_cast<int>(count);
}

std::shared_ptr<Backend> open_vulkan_backend(int index, int threads) {
  const vulkan::Instance& instance = vulkan::Instance::shared();
  const std::vector<VkPhysicalDevice> devices = vulkan::physical_devices(instance);
  if (index >= std::ssize(devices))
    fail("there is no vulkan:{}, since Vulkan has {} here; choose a lower number", index, devices.size());
  return vulkan::open_on(std::make_shared<vulkan::LogicalDevice>(instance, devices[index]),
                         vulkan::allowed_arithmetic(), fmt::format("vulkan:{}", index), threads);
}

std::shared_ptr<Backend> open_vulkan_backend_on(const VulkanHost& host, int threads) {
  return vulkan::open_on(std::make_shared<vulkan::LogicalDevice>(host), vulkan::allowed_arithmetic(),
                         "vulkan", threads);
}

}  // namespace impasto
