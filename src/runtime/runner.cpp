#include "runtime/runner.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "passes/optimize.h"
#include "platform/memory.h"
#include "runtime/tiles/tiled_runner.h"

namespace impasto {
namespace {

constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

/// Runs a frame as a single plan, which is recorded in one command buffer.
class UntiledRunner final : public Runner {
 public:
  explicit UntiledRunner(std::unique_ptr<Plan> plan) : bound_{std::move(plan)} {}

  const Program& program() const override { return bound_.plan->program(); }
  const PlanInfo& info() const override { return bound_.plan->info(); }

  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) override {
    bound_.bind(backend, commands, arena, overflow);
    bound_.command_buffer = commands.record(bound_.binding.dispatches);
  }

  void emit(CommandSink& sink, std::span<const PitchedMemory> inputs,
            std::span<const PitchedMemory> outputs) const override {
    const auto bytes_in = [&](const View& view) { return program().storages[view.storage].bytes(); };
    for (std::size_t i = 0; i < inputs.size(); ++i)
      sink.copy({bound_.input(i), inputs[i], bytes_in(program().inputs[i]), 1});
    sink.run(bound_);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      sink.copy({outputs[i], bound_.output(i), bytes_in(program().outputs[i]), 1});
  }

  void queue(Submission& work, std::span<const Argument> inputs,
             std::span<const Argument> outputs) const override {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      work.copy_in(bound_.binding.location(program().inputs[i]), inputs[i]);
    work.commands().run(*bound_.command_buffer);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      work.copy_out(outputs[i], bound_.binding.location(program().outputs[i]));
  }

  CommandList command_list(Backend& /*backend*/) const override {
    CommandList list;
    for (const View& view : program().inputs) list.inputs.push_back(bound_.binding.location(view));
    append_steps(list, bound_);
    for (const View& view : program().outputs) list.outputs.push_back(bound_.binding.location(view));
    return list;
  }

  std::vector<const InterpolatedKernel*> interpolated_kernels() const override {
    std::vector<const InterpolatedKernel*> all;
    bound_.append_interpolated(all);
    return all;
  }

  double time_frame(CommandQueue& commands) const override {
    const CommandBuffer* command_buffer = bound_.command_buffer.get();
    return commands.time({&command_buffer, 1})[0];
  }

  std::vector<double> time_steps(CommandQueue& commands) const override {
    return time_dispatches(bound_.binding.dispatches, commands);
  }

 private:
  BoundPlan bound_;
};

std::size_t megabytes(std::size_t bytes) { return divide_up(bytes, std::size_t{1} << 20); }

std::size_t with_credit(std::size_t bytes, std::int64_t credit) {
  return std::max<std::int64_t>(static_cast<std::int64_t>(std::min(bytes, kUnlimited / 4)) + credit, 0);
}

/// An attempt to plan a frame without tiles, and the memory that is available for it.
struct UntiledAttempt {
  UntiledAttempt(Program fused, const RunnerContext& context, Setup setup) : limit(context.arena_limit()) {
    // Querying the free memory takes longer than planning a small frame.
    constexpr std::size_t kSurelyFree = std::size_t{16} << 20;
    if (has_huge_tensor(fused)) {
      largest_elements = largest_tensor(fused);
    } else {
      plan = std::make_unique<Plan>(std::move(fused), context.weights, context.backend,
                                    context.options.precision, IoPlacement::InArena, setup);
      bytes = plan->info().arena_bytes + plan->setup_bytes();
    }
    if (bytes > kSurelyFree) free_bytes = context.free_device_memory();
  }

  std::size_t available() const { return std::min(limit, free_bytes); }
  bool fits() const { return plan && bytes <= available(); }

  DoesNotFit make_error(const std::string& message) const {
    if (plan) return {message, bytes, available()};
    // This assumes two operands and a result.
    constexpr double kLiveBytesPerElement = 3 * sizeof(float);
    const double per_element = std::max(
        kLiveBytesPerElement, static_cast<double>(available()) / std::numeric_limits<std::int32_t>::max());
    const double needed = std::min(per_element * static_cast<double>(largest_elements), 0x1p63);
    return {message, static_cast<std::size_t>(needed), available()};
  }

  /// Throws `DoesNotFit`. `tiled_bytes` is the memory that the smallest exact tiles would need.
  [[noreturn]] void refuse(std::size_t tiled_bytes) const {
    if (std::min(bytes, tiled_bytes) == kUnlimited) {
      throw make_error(
          "at this size a layer has 2^31 values or more, and the model cannot run in tiles; use a smaller "
          "picture");
    }
    const std::string need =
        tiled_bytes >= bytes / 4 * 3
            ? fmt::format("{} MB of working memory, since the model cannot run in tiles", megabytes(bytes))
            : fmt::format("{} MB of working memory even in tiles", megabytes(tiled_bytes));
    if (limit >= free_bytes)
      throw make_error(
          fmt::format("not enough memory: this size needs {}, and {} MB are free", need, free_bytes >> 20));
    const double exact = static_cast<double>(limit) / (1 << 20);
    const std::string allowed = exact < 100 ? fmt::format("{:.3g}", exact) : fmt::format("{:.0f}", exact);
    throw make_error(fmt::format("this size needs {}, and the limit is {} MB", need, allowed));
  }

  std::unique_ptr<Plan> plan;         ///< The plan, or null if a tensor is too large for the kernels.
  std::int64_t largest_elements = 0;  ///< The element count of the largest tensor, if there is no plan.
  std::size_t bytes = kUnlimited;
  std::size_t limit;
  std::size_t free_bytes = kUnlimited;
};

Program optimized(Program program, const RunnerContext& context) {
  optimize(program, context.backend, context.options.precision, context.options.fuse, context.fp32_nodes);
  return program;
}

/// Rejects a program whose tensors are vastly larger than its inputs. Tiling is meant for large inputs, and
/// would otherwise let a model of a few bytes run for days.
void require_bounded_growth(const Program& program, const UntiledAttempt& untiled) {
  constexpr std::int64_t kMaxGrowth = 1 << 16;
  std::int64_t largest_input = 1;
  for (const View& input : program.inputs) largest_input = std::max(largest_input, input.count());
  if (const std::int64_t largest = largest_tensor(program); largest / largest_input > kMaxGrowth) {
    throw untiled.make_error(
        fmt::format("a layer has {} values, which is over 2^31 and over {} for each value of the input",
                    largest, kMaxGrowth));
  }
}

}  // namespace

void BoundPlan::bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) {
  plan->load(backend, commands);
  binding = plan->bind(arena, {}, overflow);
  if (!binding.setup.empty() && !plan->is_dry()) commands.run(binding.setup);
}

void BoundPlan::append_interpolated(std::vector<const InterpolatedKernel*>& kernels) const {
  for (const InterpolatedKernel& blend : plan->interpolated_kernels()) kernels.push_back(&blend);
}

void append_steps(CommandList& list, const BoundPlan& bound) {
  for (std::size_t i = 0; i < bound.binding.dispatches.size(); ++i) {
    const StepInfo& step = bound.plan->info().steps[i];
    list.commands.push_back({bound.binding.dispatches[i], step.flops, step.bytes});
  }
}

std::size_t RunnerContext::free_device_memory() const {
  return with_credit(backend.available_memory(),
                     device_credit + (backend.capabilities().runs_on_host() ? host_credit : 0));
}

std::size_t RunnerContext::free_host_memory() const {
  if (backend.capabilities().runs_on_host()) return free_device_memory();
  // The maps that spill to the host lie in one of the device's buffers too.
  return std::min(with_credit(available_memory(), host_credit), backend.capabilities().max_buffer_bytes);
}

std::size_t RunnerContext::arena_limit() const {
  return std::min(options.memory_limit != 0 ? options.memory_limit : kUnlimited,
                  backend.capabilities().max_buffer_bytes);
}

std::unique_ptr<Plan> plan_untiled(Program lowered, const RunnerContext& context,
                                   const std::function<void(Program&)>& append) {
  Program program = optimized(std::move(lowered), context);
  append(program);
  UntiledAttempt untiled(std::move(program), context, Setup::EachFrame);
  if (!untiled.fits()) untiled.refuse(kUnlimited);
  return std::move(untiled.plan);
}

std::unique_ptr<Runner> make_runner(const Program& lowered, const RunnerContext& context) {
  const SessionOptions& options = context.options;
  UntiledAttempt untiled(optimized(lowered, context), context, Setup::Once);
  if (!untiled.plan) require_bounded_growth(lowered, untiled);

  std::size_t tiled_bytes = kUnlimited;
  const auto try_tiles = [&](const tiles::TilingLimits& limits) -> std::optional<tiles::Schedule> {
    auto found = tiles::find_schedule(lowered, limits, context);
    if (auto* schedule = std::get_if<tiles::Schedule>(&found)) return std::move(*schedule);
    tiled_bytes = std::get<std::size_t>(found);
    return std::nullopt;
  };

  // Even without a limit, a frame leaves some memory for images and for other programs.
  const bool should_tile =
      !untiled.fits() || options.tile_side > 0 || untiled.bytes > untiled.free_bytes / 4 * 3;
  const bool could_tile =
      untiled.limit == kUnlimited && untiled.bytes / 2 > context.backend.capabilities().ample_arena_bytes;
  if (could_tile && options.tile_side == 0) {
    std::optional<tiles::Schedule> schedule = try_tiles(
        {.budget = std::min(context.backend.capabilities().ample_arena_bytes, untiled.free_bytes / 2),
         .max_overhead = tiles::kNegligibleOverhead,
         .may_cache_maps = false,
         .finds_min_bytes = false});
    if (schedule && schedule->extra_passes() == 0)
      return tiles::make_tiled_runner(std::move(*schedule), options.precision);
  }
  if (should_tile) {
    tiles::TilingLimits limits{std::min(untiled.limit, untiled.free_bytes / 2)};
    // A requested tile size is honoured at any overhead, unless the frame needs tiles in order to fit.
    if (options.tile_side == 0 || !untiled.fits()) limits.max_overhead = tiles::kMaxOverhead;
    std::optional<tiles::Schedule> schedule = try_tiles(limits);
    const bool more_may_help = tiled_bytes <= untiled.available() || tiled_bytes == kUnlimited;
    if (!schedule && !untiled.fits() && limits.budget < untiled.available() && more_may_help) {
      limits.budget = untiled.available();
      schedule = try_tiles(limits);
    }
    if (schedule) return tiles::make_tiled_runner(std::move(*schedule), options.precision);
  }
  if (!untiled.fits()) untiled.refuse(tiled_bytes);
  return std::make_unique<UntiledRunner>(std::move(untiled.plan));
}

}  // namespace impasto
