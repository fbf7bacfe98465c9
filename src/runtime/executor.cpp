#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/out_of_memory.h"
#include "runtime/tiles/blended_runner.h"

namespace impasto {
namespace {

/// What goes to the device and comes back with a frame, beside its tensors. It lies in a `host_tensor`.
struct Mail {
  std::uint64_t run_number = 0;
  std::uint32_t no_overflow = 0;
  std::uint32_t overflow = 0;

  static Mail& in(Tensor& memory) { return memory.values<Mail>()[0]; }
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

bool Executor::Current::serves(const Arguments& inputs) const {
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
  // Queued work uses the arena. Its failure belongs to its fence.
  try {
    commands().finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void Executor::set_model(Model model) {
  model_ = std::move(model);
  if (current_) current_->is_outdated = true;
}

void Executor::set_precision(Precision precision) {
  if (!needs_fp32_) options_.precision = backend().resolve(precision);
  if (current_ && current_->info.precision != options_.precision) current_->is_outdated = true;
}

bool Executor::may_overflow() const {
  return options_.precision == Precision::Fp16 || options_.precision == Precision::Mixed;
}

void Executor::widen(std::uint32_t tag) {
  if (current_) current_->is_outdated = true;
  if (widening_.widen(Internals::state(model_).graph, tag)) return;
  set_precision(Precision::Fp32);
  needs_fp32_ = true;
}

std::unique_ptr<Runner> Executor::compile(const Arguments& inputs, const Ceilings& ceilings) {
  std::vector<InputSpec> specs;
  for (const Argument& input : inputs)
    specs.push_back({type_of(input), shape_of(input), std::get_if<Tensor>(&input)});
  const auto& model = Internals::state(model_);
  RunnerContext context{*model.weights,
                        backend(),
                        options_,
                        static_cast<std::int64_t>(arena_bytes_),
                        current_ ? static_cast<std::int64_t>(current_->runner->host_bytes()) : 0,
                        widening_.nodes()};
  if (ceilings.arena_bytes) context.options.memory_limit = *ceilings.arena_bytes;
  if (ceilings.host_bytes) {
    const std::size_t free = context.free_host_memory();
    context.host_credit -= static_cast<std::int64_t>(free - std::min(free, *ceilings.host_bytes));
  }
  try {
    if (model.blended) return tiles::make_blended_runner(model_, specs, context);
    return make_runner(lower_model(model_, specs, backend().planar_channel_limit()), context);
  } catch (const WeightOverflow& overflow) {
    widen(overflow.tag);
    return compile(inputs, ceilings);
  }
}

/// An arena that is much too large is given back, so that one large picture does not hold memory for good.
void Executor::reserve_arena(std::size_t bytes) {
  if (!overflow_) overflow_ = backend().allocate(sizeof(Mail::overflow));
  if (arena_ && bytes <= arena_bytes_ && arena_bytes_ / 4 <= bytes) return;
  arena_.reset();
  arena_bytes_ = 0;
  arena_ = backend().allocate(bytes);
  arena_bytes_ = bytes;
}

/// Frees all memory that is only kept in case it serves again.
void Executor::release_memory() {
  commands().finish();
  current_.reset();
  arena_.reset();
  arena_bytes_ = 0;
  Internals::state(queue_.device()).spares.clear();
}

/// The free memory that a plan counts on is only an estimate, and other sessions and programs take their
/// share of it meanwhile. So a plan that fails to get its memory is made again: first as it was, with all
/// spare memory freed, and then in ever smaller tiles.
const PlanInfo& Executor::prepare(const Arguments& inputs) {
  constexpr int kMaxRetries = 6;
  if (current_ && current_->serves(inputs)) return current_->info;
  Ceilings ceilings;
  std::string first_failure;
  for (int retries = 0;; ++retries) {
    Ceilings halved;
    try {
      // The old plan lives until the new one has taken over its packed weights.
      std::unique_ptr<Runner> runner = compile(inputs, ceilings);
      halved = {std::max<std::size_t>(runner->info().arena_bytes / 2, 1), runner->host_bytes() / 2};
      install(std::move(runner), inputs);
      return current_->info;
    } catch (const OutOfMemory& failure) {
      if (retries == 0) first_failure = failure.what();
      // Tiles do not shrink the weights, which are all that compiling allocates.
      if (retries == kMaxRetries || (retries > 0 && !halved.arena_bytes)) throw OutOfMemory(first_failure);
      if (retries > 0) {
        const bool lacked_host_maps = arena_ && halved.host_bytes > 0U;
        if (lacked_host_maps) {
          ceilings.host_bytes = halved.host_bytes;
        } else {
          ceilings.arena_bytes = halved.arena_bytes;
        }
      }
      release_memory();
    } catch (const DoesNotFit& shortage) {
      if (retries == 0) throw;
      throw DoesNotFit(first_failure, shortage.needed_bytes, shortage.available_bytes);
    }
  }
}

/// Gives a runner its memory, and makes it the current one.
void Executor::install(std::unique_ptr<Runner> runner, const Arguments& inputs) {
  Current next{std::move(runner)};
  next.info = next.runner->info();
  if (needs_fp32_) {
    next.info.notes.emplace_back("the model overflowed in fp16, so it runs in fp32");
  } else if (may_overflow() && !widening_.nodes().empty()) {
    next.info.notes.emplace_back("the model overflowed in fp16, so some of its layers run in fp32");
  }
  for (std::size_t i = 0; i < next.info.outputs.size(); ++i)
    next.info.outputs[i].name = model_.info().outputs[i].name;
  commands().finish();
  current_.reset();
  reserve_arena(next.info.arena_bytes);
  try {
    next.runner->bind(backend(), commands(), *arena_, {overflow_.get()});
    next.mixer.emplace(next.runner->blends(), backend(), commands());
  } catch (...) {
    commands().finish();  // The uploads that have been queued use the runner's memory.
    throw;
  }
  commands().finish();
  for (const int index : next.runner->program().pinned_inputs) {
    const std::span<const std::byte> value = std::get<Tensor>(inputs[index]).bytes();
    next.pinned_values[index].assign(value.begin(), value.end());
  }
  ++plans_;
  current_.emplace(std::move(next));
}

/// Adds the input that counts runs, and gives the frame's mail.
std::shared_ptr<Tensor> Executor::open_frame(Submission& work, Arguments& inputs) {
  backend().require_access(Memory::Device);  // A forked child must not touch pinned memory, such as the mail.
  std::shared_ptr<Tensor> memory = mailboxes_.take(sizeof(Mail), [&] {
    return std::make_unique<Tensor>(backend().host_tensor(DataType::UInt8, {sizeof(Mail)}));
  });
  Mail& mail = Mail::in(*memory) = {runs_++};
  work.keep(memory);
  if (current_->runner->program().counts_runs)
    inputs.emplace_back(Tensor(DataType::Int64, {}, {memory, &mail.run_number}));
  current_->sliced.reset();
  current_->mixer->set(mix_, commands());
  if (may_overflow()) commands().write({overflow_.get()}, bytes_of(mail.no_overflow));
  return memory;
}

Fence Executor::close_frame(Submission work, const std::shared_ptr<Tensor>& mail) const {
  if (!may_overflow()) return std::move(work).start();
  return std::move(work).start([mail] {
    if (Mail::in(*mail).overflow != 0) fail("the model overflowed in fp16; use the precision fp32");
  });
}

/// The plan serves the inputs. The mail's `overflow` is set by the time that the work is done.
std::shared_ptr<Tensor> Executor::queue_frame(Submission& work, Arguments inputs, const Arguments& outputs) {
  std::shared_ptr<Tensor> mail = open_frame(work, inputs);
  try {
    current_->runner->queue(work, inputs, outputs);
    if (may_overflow()) commands().read(bytes_of(Mail::in(*mail).overflow), {overflow_.get()});
  } catch (const Error&) {
    commands().finish();  // What has been queued uses memory that the submission now lets go of.
    throw;
  }
  current_->has_run = true;
  return mail;
}

Fence Executor::start(const Arguments& inputs, const Arguments& outputs) {
  check_outputs(prepare(inputs).outputs, outputs);
  Submission work(queue_, inputs, outputs);
  const std::shared_ptr<Tensor> mail = queue_frame(work, inputs, outputs);
  return close_frame(std::move(work), mail);
}

void Executor::launch(const Arguments& inputs, const Arguments& outputs) {
  if (backend().capabilities().runs_on_host()) return void(start(inputs, outputs));
  check_outputs(prepare(inputs).outputs, outputs);
  if (current_->info.tiles > 0) fail("a frame that runs in tiles cannot be launched; enqueue it");
  // As surfaces, tensors bring no fences with them, which a stream that is captured could not wait for.
  Arguments reads = as_surfaces(inputs);
  if (current_->runner->program().counts_runs) {
    ++runs_;
    reads.emplace_back(Surface{DataType::Int64, {1}, {Memory::Host, &runs_}});
  }
  current_->sliced.reset();
  current_->mixer->set(mix_, commands());
  Submission work(queue_, {}, {});
  current_->runner->queue(work, reads, as_surfaces(outputs));
  current_->has_run = true;
}

Fence Executor::begin_slices(const Arguments& inputs) {
  prepare(inputs);
  std::unique_ptr<Slicer>& slicer = current_->slicer;
  if (!slicer)
    slicer = std::make_unique<Slicer>(current_->runner->course(backend()), commands(),
                                      backend().capabilities().host_threads);
  Submission work(queue_, inputs, {});
  Arguments all = inputs;
  const std::shared_ptr<Tensor> mail = open_frame(work, all);
  for (std::size_t i = 0; i < all.size(); ++i) work.copy_in(slicer->course().inputs[i], all[i]);
  if (backend().capabilities().runs_on_host()) commands().finish();
  slicer->restart();
  return current_->sliced.emplace(SlicedFrame{std::move(work).start(), mail}).beginning;
}

Fence Executor::end_slices(const Arguments& outputs) {
  check_outputs(current_->info.outputs, outputs);
  current_->slicer->advance({});
  const SlicedFrame frame = *std::exchange(current_->sliced, std::nullopt);
  Submission work(queue_, {}, outputs);
  work.inherit_checks(frame.beginning);
  work.keep(frame.mail);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    work.copy_out(outputs[i], current_->slicer->course().outputs[i]);
  if (may_overflow()) commands().read(bytes_of(Mail::in(*frame.mail).overflow), {overflow_.get()});
  if (backend().capabilities().runs_on_host()) commands().finish();
  return close_frame(std::move(work), frame.mail);
}

void Executor::set_mix(double share) {
  mix_ = share;
  // At once, for the sake of a frame that the caller has captured.
  if (current_ && !current_->sliced && current_->mixer->set(mix_, commands())) commands().flush(nullptr);
}

void Executor::run(const Arguments& inputs, const Arguments& outputs) {
  check_outputs(prepare(inputs).outputs, outputs);
  Submission work(queue_, inputs, outputs);
  const std::shared_ptr<Tensor> memory = queue_frame(work, inputs, outputs);
  // Only device tensors need a fence. Without one, the CPU's work runs on this thread.
  if (std::ranges::any_of(inputs, is_on_device) || std::ranges::any_of(outputs, is_on_device)) {
    std::move(work).start().wait();
  } else {
    commands().finish();
  }
  if (Mail::in(*memory).overflow == 0) return;
  widen(Mail::in(*memory).overflow);
  const auto is_overwritten = [&](const Argument& input) {
    return std::ranges::count(outputs, handle_of(input), handle_of) > 0;
  };
  if (std::ranges::any_of(inputs, is_overwritten))
    fail("the model overflowed in fp16; use the precision fp32");
  --runs_;
  run(inputs, outputs);
}

const Runner& Executor::last_runner() const {
  if (!current_ || !current_->has_run) fail("there is no frame to time; run one first");
  return *current_->runner;
}

}  // namespace impasto
