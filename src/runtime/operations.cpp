// Eager execution of single operators. Each is compiled as a model of one node, whose kernels access the
// caller's tensors directly.
#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <utility>

#include "base/fail.h"
#include "impasto/operators.h"
#include "passes/optimize.h"
#include "runtime/plan.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

/// An operator call, which holds everything that its plan depends on.
struct Request {
  const std::string& op;
  const std::vector<AnyTensor>& inputs;
  const Attributes& attributes;
  int output_count;

  std::string key() const {
    std::string text = fmt::format("{:?} {}", op, output_count);
    const auto add = Overloaded{
        [&](const DeviceTensor& tensor) {
          text += fmt::format(" on device {} {}", name_of(tensor.type()), to_string(tensor.shape()));
        },
        [&](const Tensor& tensor) {
          text +=
              fmt::format(" {} {} {}", name_of(tensor.type()), to_string(tensor.shape()), is_omitted(tensor));
          for (const char byte : tensor.values<char>()) text += byte;
        },
        [&](const Shape& integers) { text += fmt::format(" [{}]", fmt::join(integers, ",")); },
        [&](const std::string& word) { text += fmt::format(" {:?}", word); },
        [&](DataType type) { text += name_of(type); },
        [&](auto number) { text += fmt::format(" {}", number); }};
    for (const AnyTensor& input : inputs) std::visit(add, input);
    for (const auto& [name, value] : attributes) {
      text += fmt::format(" {:?} {}", name, value.index());
      std::visit(add, value);
    }
    return text;
  }

  Model model() const {
    ModelBuilder builder;
    std::vector<std::string> names;
    for (const AnyTensor& input : inputs) {
      const std::string name = fmt::format("input {}", names.size() + 1);
      const auto* constant = std::get_if<Tensor>(&input);
      names.push_back(constant == nullptr     ? builder.input(name, type_of(input), shape_of(input))
                      : is_omitted(*constant) ? ""
                                              : builder.constant(*constant, name));
    }
    for (const std::string& output : builder.add(op, names, attributes, output_count))
      builder.output(output, output);
    return builder.build();
  }

  std::vector<AnyTensor> device_inputs() const {
    std::vector<AnyTensor> tensors = inputs;
    std::erase_if(tensors, [](const AnyTensor& tensor) { return std::holds_alternative<Tensor>(tensor); });
    return tensors;
  }

  static bool is_omitted(const Tensor& tensor) { return tensor.bytes().data() == nullptr; }
};

/// The resources that one queued call keeps alive until it is done.
struct Invocation {
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<Buffer> arena;
  /// The staging buffer of each output, or null if it is written directly.
  std::vector<std::shared_ptr<Buffer>> staging;
  Binding binding;
  std::uint64_t run_number = 0;
};

Location location_of(const AnyTensor& tensor) {
  return Internals::state(std::get<DeviceTensor>(tensor)).location();
}

}  // namespace

struct Operations::State {
  std::shared_ptr<const Plan> make_plan(const Request& request) const {
    const Model model = request.model();
    Backend& backend = Internals::backend(queue.device());
    std::vector<InputSpec> specs;
    for (const TensorInfo& input : model.info().inputs) specs.push_back({input.type, input.shape});
    Program program = lower_model(model, specs, backend.planar_channel_limit());
    optimize(program, backend, Precision::Fp32, true);
    if (!backend.capabilities().runs_on_host() && has_huge_tensor(program))
      fail("on a GPU, an operation's tensors must have fewer than 2^31 elements");
    auto plan = std::make_shared<Plan>(std::move(program), *Internals::state(model).weights, backend,
                                       Precision::Fp32, IoPlacement::Outside);
    plan->load(backend, Internals::commands(queue));
    Internals::commands(queue).flush(plan);
    return plan;
  }

  std::shared_ptr<const Plan> plan_for(const Request& request) {
    constexpr std::size_t kMaxPlans = 64;
    std::string key = request.key();
    if (const auto found = std::ranges::find(plans, key, &CachedPlan::key); found != plans.end()) {
      plans.splice(plans.begin(), plans, found);
    } else {
      plans.push_front({std::move(key), make_plan(request)});
      plans.resize(std::min(plans.size(), kMaxPlans));
    }
    return plans.front().plan;
  }

  /// Queues a plan. Borrowed tensors go through a staging buffer, and so does an output that aliases an input
  /// or another output.
  Fence start(std::shared_ptr<const Plan> plan, const Request& request,
              const std::vector<AnyTensor>& outputs) {
    std::vector<AnyTensor> inputs = request.device_inputs();
    for (AnyTensor& input : inputs) {
      if (!Internals::state(std::get<DeviceTensor>(input)).is_borrowed) continue;
      const DeviceTensor copy(queue.device(), type_of(input), shape_of(input));
      queue.write(copy, std::exchange(input, copy));
    }
    std::vector<Location> io_locations;
    std::ranges::transform(inputs, std::back_inserter(io_locations), location_of);
    const auto invocation = std::make_shared<Invocation>(Invocation{std::move(plan)});
    const auto& device = Internals::state(queue.device());
    for (const AnyTensor& output : outputs) {
      const auto& tensor = Internals::state(std::get<DeviceTensor>(output));
      const bool needs_staging =
          tensor.is_borrowed || std::ranges::count(io_locations, tensor.buffer.get(), &Location::buffer) > 0;
      const auto& buffer =
          invocation->staging.emplace_back(needs_staging ? device.take_buffer(tensor.bytes()) : nullptr);
      io_locations.push_back(needs_staging ? Location{buffer.get()} : tensor.location());
    }
    invocation->arena = device.take_buffer(invocation->plan->info().arena_bytes);
    invocation->binding = invocation->plan->bind(*invocation->arena, io_locations);

    Submission work(queue, arguments_of(inputs), arguments_of(outputs));
    work.keep(invocation);
    if (const Program& program = invocation->plan->program(); program.counts_runs) {
      invocation->run_number = request.attributes.contains("seed") ? 0 : unseeded_runs++;
      work.commands().write(invocation->binding.location(program.inputs.back()),
                            std::as_bytes(std::span(&invocation->run_number, 1)));
    }
    work.commands().run(invocation->binding.dispatches);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (invocation->staging[i]) work.copy_out(argument_of(outputs[i]), {invocation->staging[i].get()});
    }
    return std::move(work).start();
  }

  struct CachedPlan {
    std::string key;
    std::shared_ptr<const Plan> plan;
  };

  Queue queue;
  std::list<CachedPlan> plans;  ///< An LRU cache of plans, most recently used first.
  std::uint64_t unseeded_runs = 0;
};

Operations::Operations(Queue queue) : state_(new State{std::move(queue)}) {}
Operations::Operations(Operations&& other) noexcept = default;
Operations& Operations::operator=(Operations&& other) noexcept = default;
Operations::~Operations() = default;

DeviceTensor Operations::run(const std::string& op, const std::vector<AnyTensor>& inputs,
                             const Attributes& attributes) {
  return run(op, inputs, attributes, 1)[0];
}

std::vector<DeviceTensor> Operations::run(const std::string& op, const std::vector<AnyTensor>& inputs,
                                          const Attributes& attributes, int output_count) {
  const Request request{op, inputs, attributes, output_count};
  const std::shared_ptr<const Plan> plan = state_->plan_for(request);
  std::vector<DeviceTensor> outputs;
  for (const TensorInfo& output : plan->info().outputs)
    outputs.emplace_back(state_->queue.device(), output.type, output.shape);
  state_->start(plan, request, {outputs.begin(), outputs.end()});
  return outputs;
}

Fence Operations::run_into(const std::string& op, const std::vector<AnyTensor>& inputs,
                           const Attributes& attributes, const std::vector<DeviceTensor>& outputs) {
  const Request request{op, inputs, attributes, static_cast<int>(outputs.size())};
  const std::shared_ptr<const Plan> plan = state_->plan_for(request);
  const std::vector<AnyTensor> targets(outputs.begin(), outputs.end());
  check_outputs(plan->info().outputs, arguments_of(targets));
  return state_->start(plan, request, targets);
}

}  // namespace impasto
