#include "runtime/runner.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "passes/optimize.h"
#include "runtime/tiles/tiled_runner.h"

namespace impasto {
namespace {

constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

class WholeRunner final : public Runner {
 public:
  explicit WholeRunner(std::unique_ptr<Plan> plan) : plan_(std::move(plan)) {}

  const Program& program() const override { return plan_->program(); }
  const PlanInfo& info() const override { return plan_->info(); }

  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) override {
    plan_->upload_constants(backend, commands);
    binding_ = plan_->bind(arena, {}, overflow);
    recording_ = commands.record(binding_.dispatches);
  }

  void queue(Submission& work, std::span<const Argument> inputs,
             std::span<const Argument> outputs) const override {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      work.copy_in(binding_.location(program().inputs[i]), inputs[i]);
    work.commands().run(*recording_);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      work.copy_out(outputs[i], binding_.location(program().outputs[i]));
  }

  Course course(Backend& /*backend*/) const override {
    Course course;
    for (const View& view : program().inputs) course.inputs.push_back(binding_.location(view));
    append_steps(course, *plan_, binding_);
    for (const View& view : program().outputs) course.outputs.push_back(binding_.location(view));
    return course;
  }

  std::vector<const Blend*> blends() const override {
    std::vector<const Blend*> all;
    for (const Blend& blend : plan_->blends()) all.push_back(&blend);
    return all;
  }

  double time_frame(CommandQueue& commands) const override {
    const Recording* recording = recording_.get();
    return commands.time({&recording, 1})[0];
  }

  std::vector<double> time_steps(CommandQueue& commands) const override {
    return time_dispatches(binding_.dispatches, commands);
  }

 private:
  std::unique_ptr<Plan> plan_;
  Binding binding_;
  std::unique_ptr<Recording> recording_;
};

std::size_t megabytes(std::size_t bytes) { return divide_up(bytes, std::size_t{1} << 20); }

[[noreturn]] void refuse(std::size_t whole_bytes, std::size_t tiled_bytes, std::size_t limit,
                         std::size_t room) {
  const std::size_t least = std::min(whole_bytes, tiled_bytes);
  if (least == kUnlimited)
    fail(
        "at this size a layer has 2^31 values or more, and the model cannot run in tiles; use a smaller "
        "picture");
  const std::string need = tiled_bytes >= whole_bytes / 4 * 3
                               ? fmt::format("{} MB of working memory, since the model cannot run in tiles",
                                             megabytes(whole_bytes))
                               : fmt::format("{} MB of working memory even in tiles", megabytes(tiled_bytes));
  if (limit < room)
    fail("this size needs {}, and the limit is {:.3g} MB", need, static_cast<double>(limit) / (1 << 20));
  fail("not enough memory: this size needs {}, and {} MB are free", need, room >> 20);
}

/// Tiles are for large inputs. With small ones they would let a model of a few bytes run for days.
void require_proportion(const Program& program) {
  constexpr std::int64_t kMostGrowth = 1 << 16;
  std::int64_t given = 1;
  for (const View& input : program.inputs) given = std::max(given, input.count());
  if (const std::int64_t largest = largest_tensor(program); largest / given > kMostGrowth)
    fail("a layer has {} values, which is over 2^31 and over {} for each value of the input", largest,
         kMostGrowth);
}

}  // namespace

void append_steps(Course& course, const Plan& plan, const Binding& binding) {
  for (std::size_t i = 0; i < binding.dispatches.size(); ++i) {
    const StepInfo& step = plan.info().steps[i];
    course.moves.push_back({binding.dispatches[i], step.flops, step.bytes});
  }
}

std::unique_ptr<Runner> make_runner(const Program& lowered, WeightCache& weights, Backend& backend,
                                    const SessionOptions& options, std::size_t held_bytes) {
  // Asking for the free memory takes longer than planning a small frame.
  constexpr std::size_t kSurelyFree = std::size_t{64} << 20;
  constexpr double kNegligibleOverhead = 1.15;
  const tiles::Compiler compile = [&](Program program) -> std::unique_ptr<Plan> {
    optimize(program, backend, options.precision, options.fuse);
    if (has_huge_tensor(program)) return nullptr;
    return std::make_unique<Plan>(std::move(program), weights, backend, options.precision);
  };
  std::unique_ptr<Plan> whole = compile(lowered);
  if (!whole) require_proportion(lowered);
  const std::size_t bytes = whole ? whole->info().arena_bytes : kUnlimited;
  const std::size_t limit = options.memory_limit != 0 ? options.memory_limit : kUnlimited;
  const std::size_t room =
      bytes <= kSurelyFree ? kUnlimited : std::min(backend.available_memory(), kUnlimited / 2) + held_bytes;

  // Without a limit, a frame leaves some of the memory to the pictures and to other programs.
  const bool fits = whole && bytes <= std::min(limit, room);
  const bool should_cut = !fits || options.tile_side > 0 || bytes > room / 4 * 3;
  const bool could_cut = limit == kUnlimited && bytes / 2 > backend.ample_memory();
  std::size_t tiled_bytes = kUnlimited;
  const auto try_tiles = [&](std::size_t budget) -> std::optional<tiles::Schedule> {
    auto found = tiles::find_schedule(lowered, {budget, options.tile_side}, compile);
    if (auto* schedule = std::get_if<tiles::Schedule>(&found)) return std::move(*schedule);
    tiled_bytes = std::get<std::size_t>(found);
    return std::nullopt;
  };
  if (could_cut && options.tile_side == 0) {
    std::optional<tiles::Schedule> schedule = try_tiles(std::min(backend.ample_memory(), room / 2));
    if (schedule && schedule->overhead <= kNegligibleOverhead && schedule->extra_passes() == 0)
      return tiles::make_tiled_runner(std::move(*schedule), options.precision);
  }
  if (should_cut) {
    std::optional<tiles::Schedule> schedule = try_tiles(std::min(limit, room / 2));
    if (!schedule && !fits && tiled_bytes <= std::min(limit, room))
      schedule = try_tiles(std::min(limit, room));
    if (schedule) return tiles::make_tiled_runner(std::move(*schedule), options.precision);
  }
  if (!fits) refuse(bytes, tiled_bytes, limit, room);
  return std::make_unique<WholeRunner>(std::move(whole));
}

}  // namespace impasto
