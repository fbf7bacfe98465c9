#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/out_of_memory.h"
#include "runtime/tiles/blended_runner.h"

namespace impasto {
namespace {

/// The words that a frame uploads and reads back besides its tensors. They live in a `host_tensor`, which is
/// pinned on a GPU.
struct FrameStatus {
  std::uint64_t run_number = 0;
  /// The source of the write that clears the device's overflow flag.
  std::uint32_t zero = 0;
  /// The overflow flag as it is read back: 0, or the `Dispatch::tag` of the step that overflowed first.
  std::uint32_t overflow = 0;

  static FrameStatus& in(Tensor& memory) { return memory.values<FrameStatus>()[0]; }
};

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

const void* handle_of(const Argument& argument) {
  const auto* surface = std::get_if<Surface>(&argument);
  return surface != nullptr ? surface->rows.handle : dense_rows_of(argument)->handle;
}

bool is_on_device(const Argument& argument) { return std::holds_alternative<DeviceTensor>(argument); }

}  // namespace

bool Executor::ActivePlan::matches(const Arguments& inputs) const {
  if (is_outdated) return false;
  const std::vector<View>& planned = runner->program().inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (type_of(inputs[i]) != planned[i].type || shape_of(inputs[i]) != planned[i].shape) return false;
  }
  return std::ranges::all_of(pinned_values, [&](const auto& pinned) {
    const auto* value = std::get_if<Tensor>(&inputs[pinned.first]);
    return value != nullptr && std::ranges::equal(value->bytes(), pinned.second);
  });
}

Executor::Executor(Model model, Queue queue, SessionOptions options)
    : model_(std::move(model)), queue_(std::move(queue)), options_(options) {
  options_.precision = backend().resolve(options_.precision);
}

Executor::~Executor() {
  // Queued work still uses the arena, so it must finish first. Its own fence reports any failure.
  try {
    commands().finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void Executor::set_model(Model model) {
  model_ = std::move(model);
  if (active_) active_->is_outdated = true;
}

void Executor::set_precision(Precision precision) {
  if (!needs_fp32_) options_.precision = backend().resolve(precision);
  if (active_ && active_->info.precision != options_.precision) active_->is_outdated = true;
}

bool Executor::may_overflow() const {
  return options_.precision == Precision::Fp16 || options_.precision == Precision::Mixed;
}

void Executor::promote_to_fp32(std::uint32_t tag) {
  if (active_) active_->is_outdated = true;
  if (fp32_fallback_.promote_to_fp32(Internals::state(model_).graph, tag)) return;
  set_precision(Precision::Fp32);
  needs_fp32_ = true;
}

std::unique_ptr<Runner> Executor::compile(const Arguments& inputs, const MemoryCaps& caps) {
  std::vector<InputSpec> specs;
  for (const Argument& input : inputs)
    specs.push_back({type_of(input), shape_of(input), std::get_if<Tensor>(&input)});
  const auto& model = Internals::state(model_);
  RunnerContext context{*model.weights,
                        backend(),
                        options_,
                        static_cast<std::int64_t>(arena_bytes_),
                        active_ ? static_cast<std::int64_t>(active_->runner->host_bytes()) : 0,
                        fp32_fallback_.nodes()};
  if (caps.arena_bytes) context.options.memory_limit = *caps.arena_bytes;
  if (caps.host_bytes) {
    const std::size_t free = context.free_host_memory();
    context.host_credit -= static_cast<std::int64_t>(free - std::min(free, *caps.host_bytes));
  }
  try {
    if (model.blended) return tiles::make_blended_runner(model_, specs, context);
    return make_runner(lower_model(model_, specs, backend().planar_channel_limit()), context);
  } catch (const WeightOverflow& overflow) {
    promote_to_fp32(overflow.tag);
    return compile(inputs, caps);
  }
}

/// Makes the arena hold at least `bytes`. An arena that is over four times too large is reallocated, so that
/// one large image does not hold memory forever.
void Executor::reserve_arena(std::size_t bytes) {
  if (!overflow_) overflow_ = backend().allocate(sizeof(FrameStatus::overflow));
  if (arena_ && bytes <= arena_bytes_ && arena_bytes_ / 4 <= bytes) return;
  arena_.reset();
  arena_bytes_ = 0;
  arena_ = backend().allocate(bytes);
  arena_bytes_ = bytes;
}

/// Frees the active plan, the arena and the device's pooled buffers.
void Executor::release_memory() {
  commands().finish();
  active_.reset();
  arena_.reset();
  arena_bytes_ = 0;
  Internals::state(queue_.device()).buffer_pool.clear();
}

/// The free memory that a plan assumes is only an estimate, and other sessions and programs allocate
/// meanwhile. So after an allocation fails, planning is retried: first unchanged with all cached memory
/// freed, and then with half the memory each time, which gives smaller tiles.
const PlanInfo& Executor::prepare(const Arguments& inputs) {
  constexpr int kMaxRetries = 6;
  if (active_ && active_->matches(inputs)) return active_->info;
  MemoryCaps caps;
  std::string first_failure;
  for (int retries = 0;; ++retries) {
    MemoryCaps halved;
    try {
      // The old plan stays alive until the new one has taken over its packed weights.
      std::unique_ptr<Runner> runner = compile(inputs, caps);
      halved = {std::max<std::size_t>(runner->info().arena_bytes / 2, 1), runner->host_bytes() / 2};
      install(std::move(runner), inputs);
      return active_->info;
    } catch (const OutOfMemory& failure) {
      if (retries == 0) first_failure = failure.what();
      // Compiling allocates only the weights, which tiling cannot shrink.
      if (retries == kMaxRetries || (retries > 0 && !halved.arena_bytes)) throw OutOfMemory(first_failure);
      if (retries > 0) {
        const bool lacked_host_maps = arena_ && halved.host_bytes > 0U;
        if (lacked_host_maps) {
          caps.host_bytes = halved.host_bytes;
        } else {
          caps.arena_bytes = halved.arena_bytes;
        }
      }
      release_memory();
    } catch (const DoesNotFit& shortage) {
      if (retries == 0) throw;
      throw DoesNotFit(first_failure, shortage.needed_bytes, shortage.available_bytes);
    }
  }
}

/// Binds a runner to its memory and makes it the active plan.
void Executor::install(std::unique_ptr<Runner> runner, const Arguments& inputs) {
  ActivePlan next{std::move(runner)};
  next.info = next.runner->info();
  if (needs_fp32_) {
    next.info.notes.emplace_back("the model overflowed in fp16, so it runs in fp32");
  } else if (may_overflow() && !fp32_fallback_.nodes().empty()) {
    next.info.notes.emplace_back("the model overflowed in fp16, so some of its layers run in fp32");
  }
  for (std::size_t i = 0; i < next.info.outputs.size(); ++i)
    next.info.outputs[i].name = model_.info().outputs[i].name;
  commands().finish();
  active_.reset();
  reserve_arena(next.info.arena_bytes);
  try {
    next.runner->bind(backend(), commands(), *arena_, {overflow_.get()});
    next.interpolator.emplace(next.runner->interpolated_kernels(), backend(), commands());
  } catch (...) {
    commands().finish();  // The queued uploads still use the runner's memory.
    throw;
  }
  commands().finish();
  for (const int index : next.runner->program().pinned_inputs) {
    const std::span<const std::byte> value = std::get<Tensor>(inputs[index]).bytes();
    next.pinned_values[index].assign(value.begin(), value.end());
  }
  ++plan_count_;
  active_.emplace(std::move(next));
}

/// Queues a frame's preamble, appends the run counter to `inputs` if the program needs it, and returns the
/// tensor that holds the `FrameStatus`.
std::shared_ptr<Tensor> Executor::open_frame(Submission& work, Arguments& inputs) {
  // A forked child must not touch pinned memory, such as the frame status.
  backend().require_access(Memory::Device);
  std::shared_ptr<Tensor> memory = status_pool_.take(sizeof(FrameStatus), [&] {
    return std::make_unique<Tensor>(backend().host_tensor(DataType::UInt8, {sizeof(FrameStatus)}));
  });
  FrameStatus& status = FrameStatus::in(*memory) = {run_count_++};
  work.keep(memory);
  if (active_->runner->program().counts_runs)
    inputs.emplace_back(Tensor(DataType::Int64, {}, {memory, &status.run_number}));
  active_->sliced.reset();
  active_->interpolator->set(mix_, commands());
  if (may_overflow()) commands().write({overflow_.get()}, bytes_of(status.zero));
  return memory;
}

Fence Executor::close_frame(Submission work, const std::shared_ptr<Tensor>& status) const {
  if (!may_overflow()) return std::move(work).start();
  return std::move(work).start([status] {
    if (FrameStatus::in(*status).overflow != 0) fail("the model overflowed in fp16; use the precision fp32");
  });
}

/// Queues a frame on the active plan, which must match `inputs`. Returns the `FrameStatus`, whose `overflow`
/// is valid once the work is done.
std::shared_ptr<Tensor> Executor::queue_frame(Submission& work, Arguments inputs, const Arguments& outputs) {
  std::shared_ptr<Tensor> status = open_frame(work, inputs);
  try {
    active_->runner->queue(work, inputs, outputs);
    if (may_overflow()) commands().read(bytes_of(FrameStatus::in(*status).overflow), {overflow_.get()});
  } catch (const Error&) {
    commands().finish();  // The queued commands use memory that the submission is about to release.
    throw;
  }
  active_->has_run = true;
  return status;
}

Fence Executor::start(const Arguments& inputs, const Arguments& outputs) {
  check_outputs(prepare(inputs).outputs, outputs);
  Submission work(queue_, inputs, outputs);
  const std::shared_ptr<Tensor> status = queue_frame(work, inputs, outputs);
  return close_frame(std::move(work), status);
}

void Executor::launch(const Arguments& inputs, const Arguments& outputs) {
  if (!backend().capabilities().has_graph_capture) return void(start(inputs, outputs));
  check_outputs(prepare(inputs).outputs, outputs);
  if (active_->info.tiles > 0) fail("a frame that runs in tiles cannot be launched; enqueue it");
  // Tensors are passed as surfaces, which have no fences, since a stream under graph capture cannot wait for
  // one.
  Arguments reads = as_surfaces(inputs);
  if (active_->runner->program().counts_runs) {
    launched_run_ = run_count_++;
    reads.emplace_back(Surface{DataType::Int64, {1}, {Memory::Host, &launched_run_}});
  }
  active_->sliced.reset();
  active_->interpolator->set(mix_, commands());
  Submission work(queue_, {}, {});
  active_->runner->queue(work, reads, as_surfaces(outputs));
  active_->has_run = true;
}

Slicer& Executor::prepare_slices() {
  if (!active_->slicer) {
    active_->slicer = std::make_unique<Slicer>(active_->runner->command_list(backend()), commands(),
                                               backend().capabilities().host_threads);
  }
  return *active_->slicer;
}

Fence Executor::begin_slices(const Arguments& inputs) {
  prepare(inputs);
  Slicer& slicer = prepare_slices();
  Submission work(queue_, inputs, {});
  Arguments all = inputs;
  const std::shared_ptr<Tensor> status = open_frame(work, all);
  for (std::size_t i = 0; i < all.size(); ++i) work.copy_in(slicer.command_list().inputs[i], all[i]);
  if (backend().capabilities().runs_on_host()) commands().finish();
  slicer.restart();
  return active_->sliced.emplace(SlicedFrame{std::move(work).start(), status}).input_fence;
}

Fence Executor::end_slices(const Arguments& outputs) {
  check_outputs(active_->info.outputs, outputs);
  active_->slicer->advance({});
  const SlicedFrame frame = *std::exchange(active_->sliced, std::nullopt);
  Submission work(queue_, {}, outputs);
  work.inherit_checks(frame.input_fence);
  work.keep(frame.status);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    work.copy_out(outputs[i], active_->slicer->command_list().outputs[i]);
  if (may_overflow()) commands().read(bytes_of(FrameStatus::in(*frame.status).overflow), {overflow_.get()});
  if (backend().capabilities().runs_on_host()) commands().finish();
  return close_frame(std::move(work), frame.status);
}

void Executor::set_mix(double mix) {
  mix_ = mix;
  // The interpolation is queued now, since a frame that the caller has captured in a graph does not run it.
  if (active_ && !active_->sliced && active_->interpolator->set(mix_, commands())) commands().flush(nullptr);
}

void Executor::run(const Arguments& inputs, const Arguments& outputs) {
  check_outputs(prepare(inputs).outputs, outputs);
  Submission work(queue_, inputs, outputs);
  const std::shared_ptr<Tensor> memory = queue_frame(work, inputs, outputs);
  // Only device tensors need a fence. Without one, the CPU back end runs the work on this thread.
  if (std::ranges::any_of(inputs, is_on_device) || std::ranges::any_of(outputs, is_on_device)) {
    std::move(work).start().wait();
  } else {
    commands().finish();
  }
  if (FrameStatus::in(*memory).overflow == 0) return;
  promote_to_fp32(FrameStatus::in(*memory).overflow);
  const auto is_overwritten = [&](const Argument& input) {
    return std::ranges::count(outputs, handle_of(input), handle_of) > 0;
  };
  if (std::ranges::any_of(inputs, is_overwritten))
    fail("the model overflowed in fp16; use the precision fp32");
  --run_count_;
  run(inputs, outputs);
}

const Runner& Executor::last_runner() const {
  if (!active_ || !active_->has_run) fail("there is no frame to time; run one first");
  return *active_->runner;
}

}  // namespace impasto
