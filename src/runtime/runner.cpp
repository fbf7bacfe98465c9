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

class WholeRunner final : public Runner {
 public:
  explicit WholeRunner(std::unique_ptr<Plan> plan) : bound_{std::move(plan)} {}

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

  Course course(Backend& /*backend*/) const override {
    Course course;
    for (const View& view : program().inputs) course.inputs.push_back(bound_.binding.location(view));
    append_steps(course, bound_);
    for (const View& view : program().outputs) course.outputs.push_back(bound_.binding.location(view));
    return course;
  }

  std::vector<const Blend*> blends() const override {
    std::vector<const Blend*> all;
    bound_.append_blends(all);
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

/// The attempt to plan a frame without tiles, and the memory that there is for it.
struct WholeFrame {
  WholeFrame(Program fused, const RunnerContext& context, Setup setup) : limit(context.arena_limit()) {
    // Asking for the free memory takes longer than planning a small frame.
    constexpr std::size_t kSurelyFree = std::size_t{16} << 20;
    if (has_huge_tensor(fused)) {
      huge_tensor = largest_tensor(fused);
    } else {
      plan = std::make_unique<Plan>(std::move(fused), context.weights, context.backend,
                                    context.options.precision, Ports::InArena, setup);
      bytes = plan->info().arena_bytes + plan->setup_bytes();
    }
    if (bytes > kSurelyFree) room = context.free_device_memory();
  }

  std::size_t available() const { return std::min(limit, room); }
  bool fits() const { return plan && bytes <= available(); }

  DoesNotFit refusal(const std::string& message) const {
    if (plan) return {message, bytes, available()};
    constexpr double kLiveBytesPerElement = 3 * sizeof(float);  // Two operands and a result.
    const double per_element = std::max(
        kLiveBytesPerElement, static_cast<double>(available()) / std::numeric_limits<std::int32_t>::max());
    const double needed = std::min(per_element * static_cast<double>(huge_tensor), 0x1p63);
    return {message, static_cast<std::size_t>(needed), available()};
  }

  /// `tiled_bytes` are what the smallest exact tiles would take.
  [[noreturn]] void refuse(std::size_t tiled_bytes) const {
    if (std::min(bytes, tiled_bytes) == kUnlimited) {
      throw refusal(
          "at this size a layer has 2^31 values or more, and the model cannot run in tiles; use a smaller "
          "picture");
    }
    const std::string need =
        tiled_bytes >= bytes / 4 * 3
            ? fmt::format("{} MB of working memory, since the model cannot run in tiles", megabytes(bytes))
            : fmt::format("{} MB of working memory even in tiles", megabytes(tiled_bytes));
    if (limit >= room)
      throw refusal(
          fmt::format("not enough memory: this size needs {}, and {} MB are free", need, room >> 20));
    const double exact = static_cast<double>(limit) / (1 << 20);
    const std::string allowed = exact < 100 ? fmt::format("{:.3g}", exact) : fmt::format("{:.0f}", exact);
    throw refusal(fmt::format("this size needs {}, and the limit is {} MB", need, allowed));
  }

  std::unique_ptr<Plan> plan;    ///< Null if a tensor is too large for the kernels.
  std::int64_t huge_tensor = 0;  ///< The elements of that tensor.
  std::size_t bytes = kUnlimited;
  std::size_t limit;
  std::size_t room = kUnlimited;
};

Program optimized(Program program, const RunnerContext& context) {
  optimize(program, context.backend, context.options.precision, context.options.fuse, context.wide_nodes);
  return program;
}

/// Tiles are for large inputs. With small ones they would let a model of a few bytes run for days.
void require_proportion(const Program& program, const WholeFrame& whole) {
  constexpr std::int64_t kMaxGrowth = 1 << 16;
  std::int64_t given = 1;
  for (const View& input : program.inputs) given = std::max(given, input.count());
  if (const std::int64_t largest = largest_tensor(program); largest / given > kMaxGrowth) {
    throw whole.refusal(
        fmt::format("a layer has {} values, which is over 2^31 and over {} for each value of the input",
                    largest, kMaxGrowth));
  }
}

}  // namespace

void BoundPlan::bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) {
  plan->upload_constants(backend, commands);
  binding = plan->bind(arena, {}, overflow);
  if (!binding.setup.empty()) commands.run(binding.setup);
}

void BoundPlan::append_blends(std::vector<const Blend*>& blends) const {
  for (const Blend& blend : plan->blends()) blends.push_back(&blend);
}

void append_steps(Course& course, const BoundPlan& bound) {
  for (std::size_t i = 0; i < bound.binding.dispatches.size(); ++i) {
    const StepInfo& step = bound.plan->info().steps[i];
    course.moves.push_back({bound.binding.dispatches[i], step.flops, step.bytes});
  }
}

std::size_t RunnerContext::free_device_memory() const {
  return with_credit(backend.available_memory(),
                     device_credit + (backend.capabilities().runs_on_host() ? host_credit : 0));
}

std::size_t RunnerContext::free_host_memory() const {
  return backend.capabilities().runs_on_host() ? free_device_memory()
                                               : with_credit(available_memory(), host_credit);
}

std::size_t RunnerContext::arena_limit() const {
  return std::min(options.memory_limit != 0 ? options.memory_limit : kUnlimited,
                  backend.capabilities().max_buffer_bytes);
}

std::unique_ptr<Plan> plan_whole(Program lowered, const RunnerContext& context,
                                 const std::function<void(Program&)>& append) {
  Program program = optimized(std::move(lowered), context);
  append(program);
  WholeFrame whole(std::move(program), context, Setup::EachFrame);
  if (!whole.fits()) whole.refuse(kUnlimited);
  return std::move(whole.plan);
}

std::unique_ptr<Runner> make_runner(const Program& lowered, const RunnerContext& context) {
  const SessionOptions& options = context.options;
  WholeFrame whole(optimized(lowered, context), context, Setup::Once);
  if (!whole.plan) require_proportion(lowered, whole);

  std::size_t tiled_bytes = kUnlimited;
  const auto try_tiles = [&](const tiles::Demands& demands) -> std::optional<tiles::Schedule> {
    auto found = tiles::find_schedule(lowered, demands, context);
    if (auto* schedule = std::get_if<tiles::Schedule>(&found)) return std::move(*schedule);
    tiled_bytes = std::get<std::size_t>(found);
    return std::nullopt;
  };

  // Without a limit, a frame leaves some of the memory to the pictures and to other programs.
  const bool should_cut = !whole.fits() || options.tile_side > 0 || whole.bytes > whole.room / 4 * 3;
  const bool could_cut =
      whole.limit == kUnlimited && whole.bytes / 2 > context.backend.capabilities().ample_arena_bytes;
  if (could_cut && options.tile_side == 0) {
    std::optional<tiles::Schedule> schedule =
        try_tiles({.budget = std::min(context.backend.capabilities().ample_arena_bytes, whole.room / 2),
                   .most_overhead = tiles::kNegligibleOverhead,
                   .may_keep_maps = false});
    if (schedule && schedule->extra_passes() == 0)
      return tiles::make_tiled_runner(std::move(*schedule), options.precision);
  }
  if (should_cut) {
    tiles::Demands demands{std::min(whole.limit, whole.room / 2)};
    // A size of tiles that was asked for is heeded at any cost, unless the frame depends on it to fit.
    if (options.tile_side == 0 || !whole.fits()) demands.most_overhead = tiles::kMaxOverhead;
    std::optional<tiles::Schedule> schedule = try_tiles(demands);
    const bool more_may_help = tiled_bytes <= whole.available() || tiled_bytes == kUnlimited;
    if (!schedule && !whole.fits() && demands.budget < whole.available() && more_may_help) {
      demands.budget = whole.available();
      schedule = try_tiles(demands);
    }
    if (schedule) return tiles::make_tiled_runner(std::move(*schedule), options.precision);
  }
  if (!whole.fits()) whole.refuse(tiled_bytes);
  return std::make_unique<WholeRunner>(std::move(whole.plan));
}

}  // namespace impasto
