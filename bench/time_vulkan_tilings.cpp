// Usage: time_vulkan_tilings COUNT MODEL.onnx WIDTH HEIGHT [MODEL.onnx WIDTH HEIGHT]...
//
// Times the COUNT tilings that Vulkan's cost model likes best for each distinct convolution of the models,
// and prints CSV with the model's estimate beside each time.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <set>
#include <thread>

#include "backends/vulkan/kernels/conv_tiling.h"
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/open.h"
#include "passes/optimize.h"
#include "platform/thread_pool.h"
#include "runtime/internals.h"
#include "runtime/plan.h"

namespace impasto::vulkan {
namespace {

class TilingTimer {
 public:
  explicit TilingTimer(std::size_t count) : count_(count) {}

  /// Times each new layer on the inputs that it has in a frame of noise. Zeros would draw less power, and run
  /// faster than real pictures do.
  void print_model(const Model& model, std::int64_t width, std::int64_t height) {
    WeightCache& weights = *Internals::state(model).weights;
    Plan plan(program_for(model, width, height), weights, *backend_, Precision::Fp16);
    plan.load(*backend_, *queue_);
    const std::unique_ptr<Buffer> arena = backend_->allocate(plan.info().arena_bytes);
    const Binding binding = plan.bind(*arena);
    for (const View& input : plan.program().inputs) {
      std::vector<float> noise(input.count());
      std::ranges::generate(noise, [&] { return std::uniform_real_distribution<float>()(random_); });
      queue_->write(binding.location(input), std::as_bytes(std::span(noise)));
      queue_->finish();
    }
    const CompileContext context{plan.program(), Precision::Fp16, weights};
    std::vector<Candidate> candidates = list_candidates(context);
    pool_.run(std::ssize(candidates), [&](std::int64_t index, int /*thread*/) {
      Candidate& candidate = candidates[index];
      candidate.kernel =
          compile(*candidate.conv, context, [&](const auto& /*all*/) { return candidate.tiling; });
      for (const Specialization& pipeline : candidate.kernel->pipelines()) context_->pipelines.get(pipeline);
    });
    uploader_->flush();

    // The GPU has lowered its clock while the pipelines compiled.
    for (const auto end = Clock::now() + std::chrono::milliseconds(400); Clock::now() < end; queue_->finish())
      queue_->run(binding.dispatches);
    auto next = candidates.begin();
    for (std::size_t step = 0; step < binding.dispatches.size(); ++step) {
      for (; next != candidates.end() && next->step == step; ++next) {
        fmt::print("\"{}\",\"{}\",{:.0f},{:.2f}\n", describe(*next->conv), next->kernel->name(),
                   next->tiling.cycles, microseconds(*next->kernel, binding.dispatches[step].storages));
      }
      queue_->run({&binding.dispatches[step], 1});
    }
    std::fflush(stdout);
    queue_->finish();
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// Smaller layers take the time of an empty dispatch with any tiling.
  static constexpr double kMinFlops = 1e7;

  struct Candidate {
    std::size_t step;
    const Convolution* conv;
    ConvTiling tiling;
    std::unique_ptr<ShaderKernel> kernel;
  };

  Program program_for(const Model& model, std::int64_t width, std::int64_t height) const {
    std::vector<InputSpec> inputs;
    for (const TensorInfo& input : model.info().inputs)
      inputs.push_back({DataType::Float32,
                        input.shape.size() == 4 ? Shape{1, input.shape[1], height, width} : input.shape});
    Program program = lower_model(model, inputs);
    optimize(program, *backend_, Precision::Fp16, /*fuse=*/true);
    return program;
  }

  std::unique_ptr<ShaderKernel> compile(const Convolution& conv, const CompileContext& context,
                                        const TilingChoice& choose) {
    const Arithmetic fastest = std::min(allowed_arithmetic(), context_->device->gpu().best_arithmetic);
    auto kernel = std::make_unique<ShaderKernel>(*context_, *uploader_, fastest, /*flops=*/1, /*threads=*/1);
    add_passes(*kernel, conv, context, choose);
    return kernel;
  }

  std::vector<Candidate> list_candidates(const CompileContext& context) {
    std::vector<Candidate> candidates;
    for (std::size_t step = 0; step < context.program.steps.size(); ++step) {
      const auto* conv = std::get_if<Convolution>(&context.program.steps[step].primitive);
      if (conv == nullptr || flop_count(*conv) < kMinFlops || !timed_.insert(describe(*conv)).second)
        continue;
      std::vector<ConvTiling> tilings;
      compile(*conv, context, [&](const std::vector<ConvTiling>& all) { return (tilings = all).front(); });
      std::ranges::stable_sort(tilings, {}, &ConvTiling::cycles);
      // Tilings that differ only in the shape of their tile or of its fragments take much the same time.
      std::set<std::array<int, 7>> kinds;
      for (const ConvTiling& tiling : tilings) {
        const BlockShape& block = tiling.block;
        const std::array kind{block.m,
                              block.n,
                              block.threads,
                              tiling.stage.vectors(),
                              code_of(tiling.prefetch),
                              tiling.splits,
                              int{tiling.streams_weights()}};
        if (kinds.size() < count_ && kinds.insert(kind).second) candidates.push_back({step, conv, tiling});
      }
    }
    return candidates;
  }

  /// Returns the time of one dispatch among several, with barriers between them as in a frame.
  double microseconds(const Kernel& kernel, std::span<const Location> storages) {
    constexpr int kDispatches = 3;
    constexpr int kRuns = 2;
    if (kernel.scratch_bytes() >= scratch_bytes_)
      scratch_ = backend_->allocate(scratch_bytes_ = 2 * kernel.scratch_bytes() + 1);
    const Dispatch dispatch{&kernel, storages, {scratch_.get()}, {0, kernel.work_items()}};
    const std::unique_ptr<CommandBuffer> commands = queue_->record(std::vector(kDispatches, dispatch));
    return 1000 * std::ranges::min(queue_->time(std::vector<const CommandBuffer*>(kRuns, commands.get()))) /
           kDispatches;
  }

  std::size_t count_;
  std::shared_ptr<Context> context_ = std::make_shared<Context>(
      std::make_shared<LogicalDevice>(Instance::shared(), physical_devices(Instance::shared()).at(0)));
  std::shared_ptr<Uploader> uploader_ = std::make_shared<Uploader>(context_);
  std::shared_ptr<Backend> backend_ = open_untested(context_, uploader_);
  std::unique_ptr<CommandQueue> queue_ = backend_->create_queue(std::nullopt);
  ThreadPool pool_{static_cast<int>(std::thread::hardware_concurrency())};
  std::unique_ptr<Buffer> scratch_;
  std::size_t scratch_bytes_ = 0;
  std::set<std::string> timed_;
  std::minstd_rand random_;
};

}  // namespace
}  // namespace impasto::vulkan

int main(int count, char** arguments) try {
  if (count < 5 || count % 3 != 2)
    throw std::invalid_argument(
        "usage: time_vulkan_tilings COUNT MODEL.onnx WIDTH HEIGHT [MODEL.onnx WIDTH HEIGHT]...");
  impasto::vulkan::TilingTimer timer(std::stoul(arguments[1]));
  fmt::print("layer,tiling,estimated cycles,microseconds\n");
  for (int index = 2; index < count; index += 3)
    timer.print_model(impasto::Model::load(arguments[index]), std::stol(arguments[index + 1]),
                      std::stol(arguments[index + 2]));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
