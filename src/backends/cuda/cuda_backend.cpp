#include "backends/cuda/cuda_backend.h"

#include "backends/codec_interop.h"
#include "backends/cuda/convolution/choice.h"
#include "backends/cuda/convolution/fp16x3.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/target.h"
#include "backends/cuda/textures.h"
#include "base/fail.h"
#include "platform/thread_pool.h"

namespace impasto {
namespace cuda {
namespace {

class CudaBackend final : public Backend, public CodecInterop, public GlInterop {
 public:
  CudaBackend(int index, int threads) : gpu_(find_gpu(index)) { gpu_.packing_threads = threads; }

  std::string name() const override { return fmt::format("cuda:{}", gpu_.index); }
  std::string description() const override { return gpu_.name; }

  Capabilities capabilities() const override {
    Capabilities own{.kind = DeviceKind::Gpu,
                     .has_graph_capture = true,
                     .subgroup_size = 32,
                     .matrix_shapes = {{16, 8, 16}}};
    if (gpu_.has_wgmma) own.matrix_shapes.push_back({64, 256, 16});
    return own;
  }

  Precision resolve(Precision requested) const override {
    if (requested == Precision::Bf16) fail("bf16 is a precision of the CPU; on a GPU use fp16 or fp32");
    return requested == Precision::Auto ? Precision::Fp16 : requested;
  }

  bool stores_fp16(Precision precision) const override { return precision == Precision::Fp16; }
  bool prefers_phases(const Convolution& /*conv*/, Precision /*precision*/) const override { return true; }

  /// The tensor-core kernels load 16 bytes at a time.
  int pixel_alignment(Precision precision) const override { return stores_fp16(precision) ? 8 : 1; }

  std::optional<Shape> source_cache_shape(const Convolution& conv, Precision precision) const override {
    return stores_fp16(precision) ? std::nullopt : std::optional(fp16x3_cache_shape(conv));
  }

  bool accepts(const Primitive& fused, Precision precision) const override {
    return cuda::accepts(fused, gpu_, precision);
  }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    const GpuScope scope(gpu_.index);
    return std::make_unique<DeviceMemory>(bytes);
  }

  std::size_t available_memory() const override {
    const GpuScope scope(gpu_.index);
    std::size_t available = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&available, &total), "asking about the GPU's memory");
    return available;
  }

  void require_access(Memory memory) const override {
    const GpuScope scope(gpu_.index);  // This throws in a forked child, which cannot use CUDA.
    if (memory == Memory::VulkanImage) fail("a Vulkan image needs its own Vulkan device, and not {}", name());
  }

  std::shared_ptr<void> import_texture(const ExternalTexture& texture) override {
    const GpuScope scope(gpu_.index);
    return register_gl_texture(static_cast<unsigned>(texture.handle), texture.target);
  }

  std::unique_ptr<SharedStorage> share_storage(unsigned buffer, std::size_t bytes) override {
    const GpuScope scope(gpu_.index);
    return register_gl_storage(buffer, bytes);
  }

  Tensor host_tensor(DataType type, Shape shape) override {
    const GpuScope scope(gpu_.index);
    const std::size_t bytes = element_count(shape) * size_of(type);
    return {type, std::move(shape), allocate_pinned(bytes)};
  }

  std::unique_ptr<CommandQueue> create_queue(std::optional<void*> native_stream) override {
    return make_queue(gpu_, native_stream);
  }

  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) override {
    const GpuScope scope(gpu_.index);
    return std::visit(
        Overloaded{
            [&](const Convolution& conv) -> std::unique_ptr<Kernel> {
              return make_convolution(conv, gpu_, context);
            },
            [&](const ChannelAttention& attention) {
              return make_attention(attention, gpu_, context.precision);
            },
            [&](const ConvBackwardWeights& wgrad) {
              return make_conv_backward_weights(wgrad, gpu_, context.precision);
            },
            [&](const Attention& attention) { return make_attention(attention, gpu_, context); },
            [](const Concat&) -> std::unique_ptr<Kernel> { fail("a concatenation was not expanded"); },
            [](const auto& other) { return make_kernel(other); },
        },
        primitive);
  }

  /// The worker threads adopt the caller's CUDA context, which may be the host application's own.
  void run_compile_jobs(std::size_t count, const std::function<void(std::size_t)>& job) override {
    constexpr std::size_t kJobsPerThread = 4;
    const GpuScope scope(gpu_.index);
    const auto context = static_cast<CUcontext>(native_context());
    ThreadPool pool(
        static_cast<int>(std::clamp<std::size_t>(count / kJobsPerThread, 1, gpu_.packing_threads)));
    pool.run(static_cast<std::int64_t>(count), [&](std::int64_t index, int /*thread*/) {
      driver().set_context(context);
      job(index);
    });
  }

  std::string codec_api() const override { return "cuda"; }

  void* native_context() const override {
    const GpuScope scope(gpu_.index);
    CUcontext context = nullptr;
    driver().get_context(&context);
    return context;
  }

  std::shared_ptr<void> make_priority_stream() const override {
    constexpr int kHighestPriority = -100;  // CUDA clamps this to the device's range.
    const GpuScope scope(gpu_.index);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, kHighestPriority),
          "creating a stream");
    return std::shared_ptr<CUstream_st>(stream, Release<cudaStreamDestroy>{gpu_.index});
  }

 private:
  Gpu gpu_;
};

}  // namespace
}  // namespace cuda

bool cuda_driver_may_have_gpu() { return cuda::driver_may_have_gpu(); }

int count_cuda_gpus() { return cuda::count_gpus(); }

std::shared_ptr<Backend> open_cuda_backend(int index, int threads) {
  return std::make_shared<cuda::CudaBackend>(index, threads);
}

}  // namespace impasto
