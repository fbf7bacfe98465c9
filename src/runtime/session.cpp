#include "impasto/session.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/executor.h"

namespace impasto {
namespace {

template <class Named>
Arguments in_order(const Model& of, const Named& inputs, Argument (*take)(const AnyTensor&) = argument_of) {
  const ModelInfo& model = of.info();
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(model.inputs, name, &TensorInfo::name) == model.inputs.end()) {
      fail("the model has no input '{}'{}", name,
           model.inputs.empty() ? "" : fmt::format("; its first is '{}'", model.inputs[0].name));
    }
  }
  Arguments ordered;
  for (const TensorInfo& input : model.inputs) {
    const auto found = inputs.find(input.name);
    if (found == inputs.end()) fail("the model's input '{}' was not given", input.name);
    ordered.push_back(take(found->second));
  }
  return ordered;
}

}  // namespace

struct Session::State : Executor {
  using Executor::Executor;
};

Session::Session(Model model, Device device, SessionOptions options)
    : Session(std::move(model), Queue(std::move(device)), options) {}

Session::Session(Model model, Queue queue, SessionOptions options)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const PlanInfo& Session::prepare(const NamedTensors& inputs) {
  return state_->prepare(in_order(state_->model(), inputs));
}

std::vector<Tensor> Session::run(const NamedTensors& inputs) {
  const Arguments ordered = in_order(state_->model(), inputs);
  std::vector<Tensor> results;
  for (const TensorInfo& output : state_->prepare(ordered).outputs)
    results.emplace_back(output.type, output.shape);
  state_->run(ordered, {results.begin(), results.end()});
  return results;
}

Fence Session::enqueue(const NamedTensors& inputs, std::span<Tensor> outputs) {
  return state_->start(in_order(state_->model(), inputs), {outputs.begin(), outputs.end()});
}

std::vector<DeviceTensor> Session::submit(const NamedInputs& inputs) {
  std::vector<DeviceTensor> outputs;
  for (const TensorInfo& output : state_->prepare(in_order(state_->model(), inputs)).outputs)
    outputs.emplace_back(state_->queue().device(), output.type, output.shape);
  submit(inputs, outputs);
  return outputs;
}

Fence Session::submit(const NamedInputs& inputs, const std::vector<DeviceTensor>& outputs) {
  return state_->start(in_order(state_->model(), inputs, snapshot), {outputs.begin(), outputs.end()});
}

void Session::replace_weights(const NamedTensors& weights) {
  state_->set_model(state_->model().with_weights(weights));
}

double Session::time_frame() { return state_->time_frame(); }

std::vector<double> Session::time_steps() { return state_->time_steps(); }

}  // namespace impasto
