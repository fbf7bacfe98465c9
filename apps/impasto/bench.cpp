// `impasto bench`: times a network on noise.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <numeric>

#include "commands.h"
#include "device.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "text.h"
#include "timings.h"

namespace impasto::cli {
namespace {

constexpr double kWarmUpMs = 200;  // This is long enough for a GPU to raise its clocks.
constexpr double kBudgetMs = 1000;
constexpr std::size_t kMinRuns = 5;
constexpr std::size_t kMaxRuns = 200;

class Stopwatch {
 public:
  double elapsed() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

  /// Returns the elapsed milliseconds and restarts the stopwatch.
  double lap() {
    const double milliseconds = elapsed();
    start_ = Clock::now();
    return milliseconds;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

void time_runs(const std::function<double()>& time_one, std::size_t runs, Timings& timings) {
  Stopwatch watch;
  while (timings.warm_frame + watch.elapsed() < kWarmUpMs) time_one();
  watch.lap();
  std::vector<double> times;
  const auto enough = [&] {
    if (runs > 0) return times.size() == runs;
    return times.size() == kMaxRuns || (times.size() >= kMinRuns && watch.elapsed() > kBudgetMs);
  };
  while (!enough()) times.push_back(time_one());
  timings.runs = static_cast<int>(times.size());
  timings.median = median(times);
  timings.minimum = std::ranges::min(times);
}

std::vector<double> profile(const std::function<std::vector<double>()>& time_steps, const Timings& timings) {
  std::vector<std::vector<double>> times(timings.plan.steps.size());
  for (int run = 0; run < std::min<int>(timings.runs, kMinRuns); ++run) {
    const std::vector<double> steps = time_steps();
    for (std::size_t i = 0; i < times.size(); ++i) times[i].push_back(steps[i]);
  }
  std::vector<double> medians(times.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

std::optional<double> time_replanning(Session& session, const ModelInfo& model, Size size,
                                      NamedTensors given) {
  // Drop the user's pictures, which would keep their size.
  std::erase_if(given, [](const auto& setting) {
    return setting.second.shape().size() == 4 && setting.second.count() > 1;
  });
  for (const std::int64_t growth : {32, 256}) {
    try {
      const auto inputs = sample_inputs(model, {size.width + growth, size.height}, given, PictureFill::Black);
      const Stopwatch watch;
      session.prepare(inputs);
      return watch.elapsed();
    } catch (const Error&) {
      continue;  // The model does not take this size.
    }
  }
  return {};
}

/// One slot of the frame pipeline: a session on its own queue, with the host buffers of its frame in flight.
struct PipelineSlot {
  FrameSession session;
  Tensor frame;
  Tensor result;
  Fence fence;

  void next_frame() {
    fence.wait();
    fence = session.enqueue(frame, result);
  }
};

PipelineSlot make_slot(const Model& model, const Device& device, const BenchCommand& command,
                       Timings& timings) {
  const FrameOptions options = options_for(command.engine, model.info()).frames;
  const Tensor black(DataType::UInt8, {timings.size.height, timings.size.width, 3});
  Stopwatch watch;
  PipelineSlot slot{FrameSession(model, Queue(device), options, command.engine.options.session)};
  const FramePlan& plan = slot.session.prepare(black);
  timings.plan = plan.network;
  timings.planning = watch.lap();
  slot.frame = sample_frame(device, timings.size);
  slot.result = device.host_tensor(plan.result.type, plan.result.shape);
  watch.lap();
  for (double* time : {&timings.first_frame, &timings.warm_frame}) {
    slot.session.enqueue(slot.frame, slot.result).wait();
    *time = watch.lap();
  }
  return slot;
}

/// Times 8-bit frames from host memory to host memory. On a GPU three are in flight, so that upload, compute
/// and download overlap. Frames may then finish in bursts, so each run averages many of them.
void time_host_frames(const Model& model, const Device& device, const BenchCommand& command,
                      Timings& timings) {
  const bool overlaps_copies = device.is_gpu();
  const std::size_t frames_per_run = overlaps_copies ? 30 : 1;
  std::vector<PipelineSlot> slots;
  slots.push_back(make_slot(model, device, command, timings));
  for (Timings later = timings; overlaps_copies && slots.size() < 3;)
    slots.push_back(make_slot(model, device, command, later));

  const auto time_run = [&] {
    const Stopwatch watch;
    for (std::size_t frame = 0; frame < frames_per_run; ++frame) slots[frame % slots.size()].next_frame();
    for (const PipelineSlot& slot : slots) slot.fence.wait();
    return watch.elapsed() / static_cast<double>(frames_per_run);
  };
  time_runs(time_run, command.runs, timings);
  if (command.profile) timings.steps = profile([&] { return slots.front().session.time_steps(); }, timings);
}

std::optional<FrameTraits> traits_if_any(const Model& model, NamedTensors given) {
  try {
    return find_traits(model, given);
  } catch (const Error&) {
    return {};  // The model is not an image-to-image model.
  }
}

void time_tensors(const Model& model, const Device& device, const BenchCommand& command, Timings& timings) {
  NamedTensors given = options_for(command.engine, model.info()).frames.extra_inputs;
  Stopwatch watch;
  Session session(model, device, command.engine.options.session);
  try {
    const auto prepare = [&](const NamedTensors& inputs) { return session.prepare(inputs); };
    timings.plan = plan_samples(prepare, model.info(), timings.size, given);
  } catch (const Error& error) {
    const std::optional<FrameTraits> traits = traits_if_any(model, given);
    if (!traits) throw;
    if (const Size supported = supported_size(*traits, timings.size); supported != timings.size) {
      if (command.size)
        throw Error(
            fmt::format("{}; try --size {}x{}, or --host", error.what(), supported.width, supported.height));
      BenchCommand sized = command;
      sized.size = timings.size = supported;
      return time_tensors(model, device, sized, timings);
    }
    if (!traits->has_state) throw;
    log_message(
        "the model's state has shapes that it does not declare, so whole frames are timed, as with --host");
    return time_host_frames(model, device, command, timings);
  }
  timings.planning = watch.lap();
  const NamedTensors inputs = sample_inputs(model.info(), timings.size, given, PictureFill::Noise);
  watch.lap();
  session.run(inputs);
  timings.first_frame = watch.lap();
  session.run(inputs);
  timings.warm_frame = watch.lap();
  timings.plan = session.prepare(inputs);  // An fp16 overflow changes the plan.
  for (const std::string& note : timings.plan.notes) log_message(note);

  const auto time_with_copies = [&] {
    watch.lap();
    session.run(inputs);
    return watch.lap();
  };
  if (timings.plan.tiles > 0)
    log_message(
        fmt::format("the frame runs in {} tiles, so its time includes the copies", timings.plan.tiles));
  time_runs([&] { return timings.plan.tiles > 0 ? time_with_copies() : session.time_frame(); }, command.runs,
            timings);
  if (command.profile) timings.steps = profile([&] { return session.time_steps(); }, timings);
  timings.replanning = time_replanning(session, model.info(), timings.size, given);
}

void print_steps(const Timings& timings) {
  const double total = std::accumulate(timings.steps.begin(), timings.steps.end(), 0.0);
  fmt::print("{:>9} {:>6} {:>9} {:>7}  step [kernel] node\n", "ms", "share", "GFLOP/s", "GB/s");
  for (std::size_t i = 0; i < timings.steps.size(); ++i) {
    const StepInfo& step = timings.plan.steps[i];
    const double time = timings.steps[i];
    fmt::print("{:9.3f} {:5.1f}% {:9.1f} {:7.1f}  {} [{}] {}\n", time, 100 * time / total,
               step.flops / time / 1e6, step.bytes / time / 1e6, step.what, step.kernel,
               printable(step.name));
  }
  fmt::print("{:9.3f} in {} steps\n\n", total, timings.steps.size());
}

void print_summary(const Timings& timings) {
  const PlanInfo& plan = timings.plan;
  fmt::print("device    {}, {}\n", timings.device_description, name_of(plan.precision));
  fmt::print("frame     {}x{} in {:.3f} ms, {:.1f} a second (median of {}; fastest {:.3f} ms)\n",
             timings.size.width, timings.size.height, timings.median, 1000 / timings.median, timings.runs,
             timings.minimum);
  fmt::print(
      "start     device {:.1f} ms, load {:.1f} ms, plan {:.1f} ms, first frame {:.1f} ms (warm {:.1f} ms)\n",
      timings.device_start, timings.load, timings.planning, timings.first_frame, timings.warm_frame);
  if (timings.replanning) fmt::print("new size  planned in {:.1f} ms\n", *timings.replanning);
  fmt::print("memory    {:.1f} MB arena, {:.1f} MB alive at once\n", plan.arena_bytes / kMegabyte,
             plan.live_bytes / kMegabyte);
}

}  // namespace

void execute(const BenchCommand& command) {
  Timings timings;
  Stopwatch watch;
  const Device device = open_device(command.engine);
  timings.device_start = watch.lap();
  const Model model = load_model(command.engine.model);
  timings.load = watch.lap();
  timings.device = device.name();
  timings.device_description = device.description();
  timings.size = command.size.value_or(declared_size(model.info()));
  (command.host ? time_host_frames : time_tensors)(model, device, command, timings);

  if (command.json) return fmt::print("{}\n", to_json(timings));
  if (command.profile) print_steps(timings);
  print_summary(timings);
}

}  // namespace impasto::cli
