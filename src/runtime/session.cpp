#include "impasto/session.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "passes/optimize.h"
#include "runtime/internals.h"
#include "runtime/plan.h"

namespace impasto {
namespace {

std::size_t megabytes(std::size_t bytes) { return divide_up(bytes, std::size_t{1} << 20); }

void check_names(const ModelInfo& model, const NamedTensors& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(model.inputs, name, &TensorInfo::name) == model.inputs.end()) {
      fail("the model has no input '{}'{}", name,
           model.inputs.empty() ? "" : fmt::format("; its first is '{}'", model.inputs[0].name));
    }
  }
  for (const TensorInfo& input : model.inputs) {
    if (!inputs.contains(input.name)) fail("the model's input '{}' was not given", input.name);
  }
}

void check_outputs(const std::vector<TensorInfo>& expected, std::span<const Tensor> outputs) {
  if (outputs.size() != expected.size())
    fail("the model has {} outputs, not {}", expected.size(), outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].type() != expected[i].type || outputs[i].shape() != expected[i].shape) {
      fail("the output '{}' is {} {}, not {} {}", expected[i].name, name_of(expected[i].type),
           to_string(expected[i].shape), name_of(outputs[i].type()), to_string(outputs[i].shape()));
    }
  }
}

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

  const Tensor& input(const NamedTensors& inputs, std::size_t index) const {
    return inputs.find(model.info().inputs[index].name)->second;
  }

  bool plan_serves(const NamedTensors& inputs) const {
    if (!plan) return false;
    const std::vector<View>& planned = plan->program().inputs;
    for (std::size_t i = 0; i < planned.size(); ++i) {
      const Tensor& given = input(inputs, i);
      if (given.type() != planned[i].type || given.shape() != planned[i].shape) return false;
    }
    return std::ranges::all_of(pinned_values, [&](const auto& pinned) {
      return std::ranges::equal(input(inputs, pinned.first).bytes(), pinned.second);
    });
  }

  Program program_for(const NamedTensors& inputs) const {
    std::vector<InputSpec> specs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& given = input(inputs, i);
      specs.push_back({given.type(), given.shape(), &given});
    }
    Program program = lower_model(model, specs, backend().planar_channel_limit());
    optimize(program, backend(), options.precision, options.fuse);
    return program;
  }

  /// An arena that is much too large is given back, so that one large picture does not hold memory for good.
  void reserve_arena(std::size_t bytes) {
    if (arena && bytes <= arena_bytes && arena_bytes / 4 <= bytes) return;
    arena.reset();
    arena = backend().allocate(bytes);
    arena_bytes = bytes;
  }

  void make_plan(const NamedTensors& inputs) {
    // The old plan lives until the new one has taken over its packed weights.
    auto next = std::make_unique<Plan>(program_for(inputs), model, backend(), options.precision);
    const std::size_t bytes = next->info().arena_bytes;
    if (options.memory_limit != 0 && bytes > options.memory_limit) {
      fail("this size needs {} MB of working memory, and the limit is {} MB", megabytes(bytes),
           megabytes(options.memory_limit));
    }
    commands().finish();
    plan.reset();
    has_frame = false;
    reserve_arena(bytes);
    next->bind(*arena, backend(), commands());
    plan = std::move(next);

    pinned_values.clear();
    for (const int index : plan->program().pinned_inputs) {
      const std::span<const std::byte> value = input(inputs, index).bytes();
      pinned_values[index].assign(value.begin(), value.end());
    }
  }

  void queue_frame(const NamedTensors& inputs, std::span<Tensor> outputs) {
    const Program& program = plan->program();
    for (std::size_t i = 0; i < program.inputs.size(); ++i) {
      commands().write(plan->location(program.inputs[i]), input(inputs, i).bytes());
    }
    commands().run(plan->frame());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      commands().read(outputs[i].bytes(), plan->location(program.outputs[i]));
    has_frame = true;
  }

  const Plan& last_frame() const {
    if (!has_frame) fail("there is no frame to time; run one first");
    return *plan;
  }

  Model model;
  Queue queue;
  SessionOptions options;
  std::unique_ptr<Buffer> arena;
  std::size_t arena_bytes = 0;
  std::unique_ptr<Plan> plan;
  std::map<int, std::vector<std::byte>> pinned_values;  ///< By the index of the input.
  bool has_frame = false;                               ///< Whether the arena holds inputs for this plan.
};

Session::Session(Model model, Device device, SessionOptions options)
    : Session(std::move(model), Queue(std::move(device)), options) {}

Session::Session(Model model, Queue queue, SessionOptions options)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const PlanInfo& Session::prepare(const NamedTensors& inputs) {
  check_names(state_->model.info(), inputs);
  if (!state_->plan_serves(inputs)) state_->make_plan(inputs);
  return state_->plan->info();
}

std::vector<Tensor> Session::run(const NamedTensors& inputs) {
  std::vector<Tensor> outputs;
  for (const TensorInfo& output : prepare(inputs).outputs) outputs.emplace_back(output.type, output.shape);
  state_->queue_frame(inputs, outputs);
  state_->commands().finish();
  return outputs;
}

Fence Session::enqueue(const NamedTensors& inputs, std::span<Tensor> outputs) {
  check_outputs(prepare(inputs).outputs, outputs);
  auto in_use = std::make_shared<std::vector<Tensor>>(outputs.begin(), outputs.end());
  for (const auto& [name, tensor] : inputs) in_use->push_back(tensor);
  state_->queue_frame(inputs, outputs);
  return Internals::make_fence(state_->commands().flush(std::move(in_use)));
}

double Session::time_frame() {
  const Recording* frame = &state_->last_frame().frame();
  return state_->commands().time({&frame, 1})[0];
}

std::vector<double> Session::time_steps() {
  std::vector<std::unique_ptr<Recording>> recordings;
  std::vector<const Recording*> steps;
  for (const Dispatch& dispatch : state_->last_frame().dispatches()) {
    steps.push_back(recordings.emplace_back(state_->commands().record({&dispatch, 1})).get());
  }
  return state_->commands().time(steps);
}

}  // namespace impasto
