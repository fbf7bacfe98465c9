// Times every tiling and schedule of a model's GPU convolutions, and prints CSV with the cost model's
// estimate beside each time.
#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <ranges>
#include <set>

#include "backends/cuda/ampere/gemm_convolution.h"
#include "backends/cuda/convolution/thin_sources.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/cuda/tensor_cores/canonicalize.h"
#include "backends/cuda/tensor_cores/tensor_convolution.h"
#include "passes/optimize.h"
#include "runtime/internals.h"
#include "runtime/plan.h"

namespace impasto::cuda {
namespace {

/// Times the convolutions of a model's plan for one picture size. The inputs are noise, because zeros would
/// draw less power and run faster than real pictures do.
class TilingTimer {
 public:
  TilingTimer(const Model& model, std::int64_t width, std::int64_t height, std::ptrdiff_t max_tilings)
      : plan_(program_for(model, width, height), *Internals::state(model).weights, backend_, Precision::Fp16),
        arena_(backend_.allocate(plan_.info().arena_bytes)),
        max_tilings_(max_tilings),
        context_{plan_.program(), Precision::Fp16, *Internals::state(model).weights} {
    plan_.load(backend_, *queue_);
    binding_ = plan_.bind(*arena_);
    for (const View& input : plan_.program().inputs) {
      if (input.type != DataType::Float32) continue;
      std::vector<float> noise(input.count());
      std::ranges::generate(noise, [random = std::minstd_rand()]() mutable {
        return std::uniform_real_distribution<float>()(random);
      });
      queue_->write(binding_.location(input), std::as_bytes(std::span(noise)));
      queue_->finish();
    }
  }

  /// Times each distinct layer once, on the inputs that it has in a frame.
  void print_all() {
    fmt::print("step,layer,form,tiling,estimated cycles,microseconds\n");
    std::set<std::string> timed;
    for (std::size_t step = 0; step < binding_.dispatches.size(); ++step) {
      const auto* conv = std::get_if<Convolution>(&plan_.program().steps[step].primitive);
      if (conv != nullptr && timed.insert(plan_.info().steps[step].what).second) print_tilings(step, *conv);
      queue_->run({&binding_.dispatches[step], 1});
    }
    queue_->finish();
  }

 private:
  Program program_for(const Model& model, std::int64_t width, std::int64_t height) const {
    std::vector<InputSpec> inputs;
    for (const TensorInfo& input : model.info().inputs)
      inputs.push_back({input.type == DataType::Float16 ? DataType::Float32 : input.type,
                        input.shape.size() == 4 ? Shape{1, input.shape[1], height, width} : input.shape});
    Program program = lower_model(model, inputs);
    optimize(program, backend_, Precision::Fp16, true);
    return program;
  }

  void print_tilings(std::size_t step, const Convolution& conv) {
    std::unique_ptr<CudaKernel> last;  // Keeps the packed weights cached for the next kernel.
    const auto print = [&](const Convolution& form, std::unique_ptr<CudaKernel> kernel, double cycles) {
      fmt::print("{},\"{}\",\"{}\",\"{}\",{:.0f},{:.2f}\n", step, plan_.info().steps[step].what,
                 describe(form), kernel->name(), cycles,
                 microseconds(*kernel, binding_.dispatches[step].storages));
      last = std::move(kernel);
    };
    if (!conv.gate && !conv.layer_norm) {
      const Convolution canonical = canonicalize_for_tiles(conv);
      const WeightMatrix matrix(canonical);
      std::vector<Tiling> tilings = possible_tilings(canonical, matrix, gpu_);
      std::ranges::sort(tilings, {}, &Tiling::cycles);
      for (const Tiling& tiling : tilings | std::views::take(max_tilings_))
        print(canonical, make_tiled_convolution(canonical, matrix, tiling, gpu_, context_), tiling.cycles);
    }

    const std::optional<ConcatenatedSources> concatenated = concatenate_thin_sources(conv, plan_.program());
    const Convolution& direct = concatenated ? concatenated->conv : conv;
    if (!fits_gemm(direct)) return;
    for (const Convolution& form : gemm_forms(direct)) {
      const auto print_schedules = [&](const auto& schedules, auto make_kernel) {
        for (const auto& schedule : schedules) {
          std::unique_ptr<CudaKernel> kernel = make_kernel({form, schedule}, gpu_, context_);
          print(
              form,
              concatenated ? with_concatenated_sources(*concatenated, std::move(kernel)) : std::move(kernel),
              schedule.cycles);
        }
      };
      if (gpu_.has_wgmma) {
        print_schedules(hopper::possible_schedules(form, GemmShape(form), gpu_),
                        hopper::make_gemm_convolution);
      } else {
        print_schedules(ampere::possible_schedules(form, GemmShape(form), gpu_),
                        ampere::make_gemm_convolution);
      }
    }
  }

  /// Returns the time of one launch. Several launches share a CUDA graph, so that they overlap as in a frame.
  double microseconds(const Kernel& kernel, std::span<const Location> storages) {
    constexpr int kLaunches = 4;
    constexpr int kRuns = 3;
    if (kernel.scratch_bytes() >= scratch_bytes_)
      scratch_ = backend_.allocate(scratch_bytes_ = 2 * kernel.scratch_bytes() + 1);
    const Dispatch dispatch{&kernel, storages, {scratch_.get()}, {0, kernel.work_items()}};
    const std::unique_ptr<CommandBuffer> graph = queue_->record(std::vector(kLaunches, dispatch));
    return 1000 * std::ranges::min(queue_->time(std::vector<const CommandBuffer*>(kRuns, graph.get()))) /
           kLaunches;
  }

  Device device_{"cuda"};
  Gpu gpu_ = find_gpu(0);
  Backend& backend_ = Internals::backend(device_);
  std::unique_ptr<CommandQueue> queue_ = backend_.create_queue(std::nullopt);
  Plan plan_;
  std::unique_ptr<Buffer> arena_;
  std::unique_ptr<Buffer> scratch_;
  std::size_t scratch_bytes_ = 0;
  std::ptrdiff_t max_tilings_;  ///< How many of the general kernel's cheapest tilings are timed.
  Binding binding_;
  CompileContext context_;
};

}  // namespace
}  // namespace impasto::cuda

int main(int count, char** arguments) try {
  if (count != 4 && count != 5)
    throw std::invalid_argument("usage: time_tilings MODEL.onnx WIDTH HEIGHT [MAX_TILINGS]");
  const impasto::Model model = impasto::Model::load(arguments[1]);
  impasto::cuda::TilingTimer(model, std::stol(arguments[2]), std::stol(arguments[3]),
                             count == 5 ? std::stol(arguments[4]) : PTRDIFF_MAX)
      .print_all();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
