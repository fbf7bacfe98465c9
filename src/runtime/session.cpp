#include "impasto/session.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "passes/optimize.h"
#include "runtime/plan.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

/// In the model's order.
using Tensors = std::vector<AnyTensor>;

std::size_t megabytes(std::size_t bytes) { return divide_up(bytes, std::size_t{1} << 20); }

template <class Named>
Tensors in_order(const ModelInfo& model, const Named& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(model.inputs, name, &TensorInfo::name) == model.inputs.end()) {
      fail("the model has no input '{}'{}", name,
           model.inputs.empty() ? "" : fmt::format("; its first is '{}'", model.inputs[0].name));
    }
  }
  Tensors ordered;
  for (const TensorInfo& input : model.inputs) {
    const auto found = inputs.find(input.name);
    if (found == inputs.end()) fail("the model's input '{}' was not given", input.name);
    ordered.emplace_back(found->second);
  }
  return ordered;
}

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

/// A plan as a session runs it.
struct Frame {
  std::unique_ptr<Plan> plan;
  Binding binding;
  std::unique_ptr<Recording> recording;
  std::map<int, std::vector<std::byte>> pinned_values;  ///< By the index of the input.
  bool is_outdated = false;
  bool has_run = false;  ///< Whether the arena holds inputs.

  bool serves(const Tensors& inputs) const {
    const std::vector<View>& planned = plan->program().inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (type_of(inputs[i]) != planned[i].type || shape_of(inputs[i]) != planned[i].shape) return false;
    }
    return !is_outdated && std::ranges::all_of(pinned_values, [&](const auto& pinned) {
      const auto* value = std::get_if<Tensor>(&inputs[pinned.first]);
      return value != nullptr && std::ranges::equal(value->bytes(), pinned.second);
    });
  }
};

}  // namespace

struct Session::State {
  State(Model its_model, Queue its_queue, SessionOptions its_options)
      : model(std::move(its_model)), queue(std::move(its_queue)), options(its_options) {
    options.precision = backend().resolve(options.precision);
  }

  ~State() {
    // Queued work uses the arena. Its failure belongs to its fence.
    try {
      commands().finish();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  Backend& backend() const { return Internals::backend(queue.device()); }
  CommandQueue& commands() const { return Internals::commands(queue); }
  bool may_overflow() const {
    return options.precision == Precision::Fp16 || options.precision == Precision::Mixed;
  }

  void fall_back_to_fp32() {
    options.precision = Precision::Fp32;
    has_overflowed = true;
    if (frame) frame->is_outdated = true;
  }

  std::unique_ptr<Plan> compile(const Tensors& inputs) {
    std::vector<InputSpec> specs;
    for (const AnyTensor& input : inputs)
      specs.push_back({type_of(input), shape_of(input), std::get_if<Tensor>(&input)});
    Program program = lower_model(model, specs, backend().planar_channel_limit());
    optimize(program, backend(), options.precision, options.fuse);
    if (has_overflowed) program.notes.emplace_back("the model overflowed in fp16, so it runs in fp32");
    try {
      return std::make_unique<Plan>(std::move(program), model, backend(), options.precision);
    } catch (const WeightOverflow&) {
      fall_back_to_fp32();
      return compile(inputs);
    }
  }

  /// An arena that is much too large is given back, so that one large picture does not hold memory for good.
  void reserve_arena(std::size_t bytes) {
    if (arena && bytes <= arena_bytes && arena_bytes / 4 <= bytes) return;
    arena.reset();
    arena = backend().allocate(bytes);
    arena_bytes = bytes;
  }

  const PlanInfo& prepare(const Tensors& inputs) {
    if (frame && frame->serves(inputs)) return frame->plan->info();
    // The old plan lives until the new one has taken over its packed weights.
    Frame next{compile(inputs)};
    const std::size_t bytes = next.plan->info().arena_bytes;
    if (options.memory_limit != 0 && bytes > options.memory_limit) {
      fail("this size needs {} MB of working memory, and the limit is {} MB", megabytes(bytes),
           megabytes(options.memory_limit));
    }
    commands().finish();
    frame.reset();
    reserve_arena(bytes);
    next.plan->upload_constants(backend(), commands());
    commands().finish();
    next.binding = next.plan->bind(*arena);
    next.recording = commands().record(next.binding.dispatches);
    for (const int index : next.plan->program().pinned_inputs) {
      const std::span<const std::byte> value = std::get<Tensor>(inputs[index]).bytes();
      next.pinned_values[index].assign(value.begin(), value.end());
    }
    return frame.emplace(std::move(next)).plan->info();
  }

  /// The plan serves the inputs. The mail's `overflow` is set by the time that the work is done.
  std::shared_ptr<Tensor> queue_frame(Submission& work, const Tensors& inputs, const Tensors& outputs) {
    std::shared_ptr<Tensor> memory = mailboxes.take(sizeof(Mail), [&] {
      return std::make_unique<Tensor>(backend().host_tensor(DataType::UInt8, {sizeof(Mail)}));
    });
    Mail& mail = Mail::in(*memory) = {runs++};
    const Program& program = frame->plan->program();
    const Binding& binding = frame->binding;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      work.copy_in(binding.location(program.inputs[i]), inputs[i]);
    if (program.counts_runs)
      commands().write(binding.location(program.inputs.back()), bytes_of(mail.run_number));
    if (may_overflow()) commands().write(frame->plan->overflow(), bytes_of(mail.no_overflow));
    commands().run(*frame->recording);
    if (may_overflow()) commands().read(bytes_of(mail.overflow), frame->plan->overflow());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      work.copy_out(outputs[i], binding.location(program.outputs[i]));
    frame->has_run = true;
    work.keep(memory);
    return memory;
  }

  Fence start_frame(const Tensors& inputs, const Tensors& outputs) {
    check_outputs(prepare(inputs).outputs, outputs);
    Submission work(queue, inputs, outputs);
    const std::shared_ptr<Tensor> memory = queue_frame(work, inputs, outputs);
    if (!may_overflow()) return std::move(work).start();
    return std::move(work).start([memory] {
      if (Mail::in(*memory).overflow != 0) fail("the model overflowed in fp16; use the precision fp32");
    });
  }

  std::vector<Tensor> run_frame(const Tensors& inputs) {
    std::vector<Tensor> results;
    for (const TensorInfo& output : prepare(inputs).outputs) results.emplace_back(output.type, output.shape);
    Submission work(queue, {}, {});
    const std::shared_ptr<Tensor> memory = queue_frame(work, inputs, {results.begin(), results.end()});
    commands().finish();
    if (Mail::in(*memory).overflow == 0) return results;
    fall_back_to_fp32();
    --runs;
    return run_frame(inputs);
  }

  const Frame& last_frame() const {
    if (!frame || !frame->has_run) fail("there is no frame to time; run one first");
    return *frame;
  }

  Model model;
  Queue queue;
  SessionOptions options;
  bool has_overflowed = false;
  std::uint64_t runs = 0;
  Recycler<Tensor> mailboxes;
  std::unique_ptr<Buffer> arena;
  std::size_t arena_bytes = 0;
  std::optional<Frame> frame;
};

Session::Session(Model model, Device device, SessionOptions options)
    : Session(std::move(model), Queue(std::move(device)), options) {}

Session::Session(Model model, Queue queue, SessionOptions options)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const PlanInfo& Session::prepare(const NamedTensors& inputs) {
  return state_->prepare(in_order(state_->model.info(), inputs));
}

std::vector<Tensor> Session::run(const NamedTensors& inputs) {
  return state_->run_frame(in_order(state_->model.info(), inputs));
}

Fence Session::enqueue(const NamedTensors& inputs, std::span<Tensor> outputs) {
  return state_->start_frame(in_order(state_->model.info(), inputs), {outputs.begin(), outputs.end()});
}

std::vector<DeviceTensor> Session::submit(const NamedInputs& inputs) {
  std::vector<DeviceTensor> outputs;
  for (const TensorInfo& output : state_->prepare(in_order(state_->model.info(), inputs)).outputs)
    outputs.emplace_back(state_->queue.device(), output.type, output.shape);
  submit(inputs, outputs);
  return outputs;
}

Fence Session::submit(const NamedInputs& inputs, const std::vector<DeviceTensor>& outputs) {
  Tensors ordered = in_order(state_->model.info(), inputs);
  std::ranges::transform(ordered, ordered.begin(), snapshot);
  return state_->start_frame(ordered, {outputs.begin(), outputs.end()});
}

void Session::replace_weights(const NamedTensors& weights) {
  state_->model = state_->model.with_weights(weights);
  if (state_->frame) state_->frame->is_outdated = true;
}

double Session::time_frame() {
  const Recording* recording = state_->last_frame().recording.get();
  return state_->commands().time({&recording, 1})[0];
}

std::vector<double> Session::time_steps() {
  std::vector<std::unique_ptr<Recording>> recordings;
  std::vector<const Recording*> steps;
  for (const Dispatch& dispatch : state_->last_frame().binding.dispatches) {
    steps.push_back(recordings.emplace_back(state_->commands().record({&dispatch, 1})).get());
  }
  return state_->commands().time(steps);
}

}  // namespace impasto
