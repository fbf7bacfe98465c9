// Usage: time_vulkan_tilings ROWS COLUMNS INPUTS OUTPUTS TAPS COUNT [packed]
//
// Times the COUNT tilings of one fp16 convolution that Vulkan's cost model likes best, so that its constants
// can be fitted.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>
#include <random>
#include <thread>

#include "backends/vulkan/device/queue.h"
#include "backends/vulkan/kernels/conv_tiling.h"
#include "backends/vulkan/kernels/kernels.h"

using namespace impasto;
using namespace impasto::vulkan;

namespace {

/// A GPU draws more power on noise than on zeros, and lowers its clock as it would for a real picture.
Tensor noise(const Shape& shape) {
  Tensor tensor(DataType::Float16, shape);
  std::minstd_rand random;
  std::ranges::generate(tensor.values<Half>(),
                        [&] { return Half(std::uniform_real_distribution(-0.2F, 0.2F)(random)); });
  return tensor;
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr int kRuns = 5;
  if (argc < 7) throw Error("usage: time_vulkan_tilings ROWS COLUMNS INPUTS OUTPUTS TAPS COUNT [packed]");
  const auto number = [&](int index) { return std::stoi(argv[index]); };
  const auto context = std::make_shared<Context>(
      std::make_shared<LogicalDevice>(Instance::shared(), physical_devices(Instance::shared()).at(0)));
  const auto uploader = std::make_shared<Uploader>(context);
  const Gpu& gpu = context->device->gpu();
  const Arithmetic arithmetic =
      std::min(gpu.best_arithmetic, argc > 7 ? Arithmetic::PackedFp16 : Arithmetic::Matrices);

  Program program;
  const int taps = number(5);
  const Shape filter{1, number(4), taps, taps, number(3)};
  Convolution conv;
  conv.sources.resize(1);
  conv.sources[0].view = program.allocate(DataType::Float16, {1, number(1), number(2), number(3)});
  conv.rows = conv.columns = {taps, 1, 1, {-(taps / 2)}};
  conv.filter = {noise(filter),
                 {.type = DataType::Float16, .shape = filter, .strides = dense_strides(filter)}};
  conv.bias.resize(number(4));
  conv.epilogue.add(Op::PRelu, ExprArg::input(0), ExprArg::constant(0.2));
  conv.output = program.allocate(DataType::Float16, {1, number(1), number(2), number(4)});
  const auto input = uploader->upload(noise(conv.sources[0].view.shape).bytes());
  const auto output = context->allocator->allocate(MemoryKind::Device, program.storages[1].bytes());
  const std::array storages{Location{input.get()}, Location{output.get()}};

  std::vector<ConvTiling> tilings =
      gemm_tilings(conv, ConvLayout(conv, /*is_depthwise=*/false, arithmetic), arithmetic, gpu);
  std::ranges::stable_sort(tilings, {}, &ConvTiling::cycles);
  tilings.resize(std::min<std::size_t>(tilings.size(), number(6)));
  const std::unique_ptr<CommandQueue> queue = make_queue(context, uploader);
  WeightCache weights;
  std::vector<std::optional<ShaderKernel>> kernels(tilings.size());
  std::atomic<std::size_t> next = 0;
  const auto compile = [&] {
    for (std::size_t index = next++; index < tilings.size(); index = next++)
      add_passes(kernels[index].emplace(*context, *uploader, arithmetic, /*flops=*/1), conv,
                 {program, Precision::Fp16, weights}, &tilings[index]);
  };
  std::vector<std::future<void>> compilers(std::thread::hardware_concurrency());
  for (std::future<void>& compiler : compilers) compiler = std::async(std::launch::async, compile);
  for (std::future<void>& compiler : compilers) compiler.get();

  for (std::size_t index = 0; index < tilings.size(); ++index) {
    const ConvTiling& tiling = tilings[index];
    const ShaderKernel& kernel = *kernels[index];
    const auto scratch = context->allocator->allocate(MemoryKind::Device, kernel.scratch_bytes());
    const auto recorded =
        queue->record({{Dispatch{&kernel, storages, {scratch.get()}, {0, kernel.work_items()}}}});
    // The first runs also raise the GPU's clock.
    const double milliseconds = std::ranges::min(
        queue->time(std::vector<const CommandBuffer*>(index == 0 ? 20 * kRuns : kRuns, recorded.get())));
    fmt::print("{:9.4f} ms {:7.2f} TFLOP/s {:10.0f} cycles estimated, {:5} bytes, fragments {}x{}, {}\n",
               milliseconds, flop_count(conv) / milliseconds / 1e9, tiling.cycles, 16 * tiling.tile_vectors,
               tiling.block.fragments_m, tiling.block.fragments_n, kernel.name());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
