#include "impasto/trainer.h"

#include <cstring>
#include <deque>

#include "base/fail.h"
#include "formats/onnx_writer.h"
#include "runtime/submission.h"
#include "train/checkpoint.h"
#include "train/parameter_store.h"

namespace impasto {
namespace {

using train::ParameterStore;
using train::StepState;

void check_rate(double rate) {
  if (!(rate >= 0 && std::isfinite(rate))) fail("a learning rate cannot be {}", rate);
}

/// The compiled training step for one batch shape, with the tensors that it reads.
struct PlannedStep {
  PlannedStep(const train::Objective& objective, const ParameterStore& parameters, const Queue& queue,
              Precision precision, const Arguments& like)
      : batch(queue.device(), type_of(like[0]), shape_of(like[0])),
        target(queue.device(), type_of(like[1]), shape_of(like[1])),
        gradients(objective.program({"", batch.type(), batch.shape()}, {"", target.type(), target.shape()},
                                    Internals::backend(queue.device()).planar_channel_limit()),
                  parameters.ports(Internals::state(batch).location(), Internals::state(target).location()),
                  precision, Internals::backend(queue.device()), Internals::commands(queue)) {}

  bool matches(const Arguments& given) const {
    return type_of(given[0]) == batch.type() && shape_of(given[0]) == batch.shape() &&
           type_of(given[1]) == target.type() && shape_of(given[1]) == target.shape();
  }

  DeviceTensor batch;
  DeviceTensor target;
  train::RecordedProgram gradients;
};

NamedTensors without_critic(NamedTensors tensors) {
  std::erase_if(tensors,
                [](const auto& entry) { return entry.first.starts_with(ParameterStore::kCriticPrefix); });
  return tensors;
}

/// A model that cannot be written still trains and resumes.
std::string onnx_if_writable(const Model& model) try {
  return write_onnx(Internals::state(model).graph);
} catch (const Error&) {
  return {};
}

}  // namespace

class Trainer::State {
 public:
  State(const Model& model, const Queue& given, const TrainerOptions& options)
      : queue(given),
        optimizer(options.optimizer),
        precision(backend().resolve(options.precision)),
        objective(model, options),
        parameters(objective, optimizer.kind, backend(), commands(), backend().stores_fp16(precision)) {
    require_parallel_for(queue.device(), "training");
    check_rate(optimizer.rate);
    for (const double momentum : {optimizer.momentum, optimizer.square_momentum}) {
      if (!(momentum >= 0 && momentum < 1)) fail("a momentum is from 0 to below 1, not {}", momentum);
    }
    for (std::size_t i = 0; i < kMaxQueued; ++i)
      readback_.push_back(queue.device().host_tensor(DataType::UInt8, {sizeof(StepState)}));
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { commands().flush(nullptr)->wait_quietly(); }

  Backend& backend() const { return Internals::backend(queue.device()); }
  CommandQueue& commands() const { return Internals::commands(queue); }

  const PlannedStep& planned() const {
    if (!planned_) fail("there has been no step yet");
    return *planned_;
  }

  void step(const Arguments& given) {
    collect(kMaxQueued - 1);
    if (!planned_ || !planned_->matches(given)) {
      collect(0);
      planned_.reset();
      planned_.emplace(objective, parameters, queue, precision, given);
    }
    Submission work(queue, given, {});
    work.copy_in(Internals::state(planned_->batch).location(), given[0]);
    work.copy_in(Internals::state(planned_->target).location(), given[1]);
    if (const Program& program = planned_->gradients.plan().program(); program.counts_runs) {
      commands().copy(
          planned_->gradients.binding().location(program.inputs.back()),
          {parameters.step_state().buffer, parameters.step_state().offset + offsetof(StepState, steps)},
          sizeof(StepState::steps));
    }
    planned_->gradients.enqueue();
    parameters.enqueue_update(optimizer);
    commands().read(readback_for(losses.size() + queued_.size()).bytes(), parameters.step_state());
    queued_.push_back(std::move(work).start());
  }

  /// Reads back the results of completed steps, and waits until at most `max_pending` steps are in flight.
  void collect(std::size_t max_pending) {
    for (; !queued_.empty() && !step_state.has_failed &&
           (queued_.size() > max_pending || queued_.front().done());
         queued_.pop_front()) {
      queued_.front().wait();
      std::memcpy(&step_state, readback_for(losses.size()).bytes().data(), sizeof(StepState));
      losses.push_back(step_state.losses);
    }
    if (step_state.has_failed) fail_on_loss();
  }

  /// Throws if the current weights give a loss that is not finite. A step's loss predates its update, so this
  /// runs the last batch again.
  void check_weights() {
    collect(0);
    if (!planned_) return;
    float loss = 0;
    planned_->gradients.enqueue();
    commands().read(std::as_writable_bytes(std::span(&loss, 1)), parameters.loss(0));
    commands().finish();
    step_state.has_failed = !std::isfinite(loss);
    if (step_state.has_failed) fail_on_loss();
  }

  Queue queue;
  Optimizer optimizer;
  Precision precision;
  train::Objective objective;
  ParameterStore parameters;
  StepState step_state;  ///< A host copy of the device's state, as of the last step in `losses`.
  std::vector<Losses> losses;

 private:
  static constexpr std::size_t kMaxQueued = 3;

  Tensor& readback_for(std::size_t step) { return readback_[step % kMaxQueued]; }

  [[noreturn]] void fail_on_loss() const {
    fail("the loss or its gradient turned NaN or infinite in step {}; use a lower learning rate{}",
         step_state.steps, backend().stores_fp16(precision) ? " or the precision fp32" : "");
  }

  std::optional<PlannedStep> planned_;
  std::vector<Tensor> readback_;  ///< A ring of host buffers that receive each step's `StepState`.
  std::deque<Fence> queued_;
};

Trainer::Trainer(const Model& model, const Queue& queue, const TrainerOptions& options) {
  const bool can_train = Internals::backend(queue.device()).capabilities().has_parallel_for;
  state_ = std::make_unique<State>(model, can_train ? queue : Queue(queue.device().for_training_and_scenes()),
                                   options);
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::step(const AnyTensor& input, const AnyTensor& target) {
  state_->step({snapshot(input), snapshot(target)});
}

void Trainer::set_rate(double rate) {
  check_rate(rate);
  state_->optimizer.rate = rate;
}

const std::vector<Losses>& Trainer::losses() {
  state_->collect(std::numeric_limits<std::size_t>::max());
  return state_->losses;
}

void Trainer::finish() { state_->collect(0); }

Model Trainer::model() {
  finish();
  return state_->objective.model.model().with_weights(
      without_critic(state_->parameters.read(ParameterStore::Weights)));
}

NamedTensors Trainer::gradients() {
  finish();
  NamedTensors gradients = state_->parameters.read(ParameterStore::Gradients);
  for (auto& [name, tensor] : gradients) {
    for (float& value : tensor.values<float>()) value *= state_->step_state.inv_scale;
  }
  return gradients;
}

void Trainer::save_checkpoint(const std::filesystem::path& file, const std::string& note) {
  state_->check_weights();
  const ParameterStore& parameters = state_->parameters;
  train::write_checkpoint(
      file,
      {note,
       state_->step_state,
       state_->losses,
       {parameters.read(ParameterStore::Weights), parameters.read(ParameterStore::FirstMoments),
        parameters.read(ParameterStore::SecondMoments)}},
      onnx_if_writable(model()));
}

std::string Trainer::load_checkpoint(const std::filesystem::path& file) {
  finish();
  const ParameterStore& parameters = state_->parameters;
  train::Checkpoint checkpoint = train::read_checkpoint(file, parameters.read(ParameterStore::Weights));
  for (const ParameterStore::Slot slot :
       {ParameterStore::Weights, ParameterStore::FirstMoments, ParameterStore::SecondMoments})
    parameters.write(slot, checkpoint.slots[slot]);
  parameters.write(state_->step_state = checkpoint.step_state);
  state_->losses = std::move(checkpoint.losses);
  return std::move(checkpoint.note);
}

const PlanInfo& Trainer::plan() const { return state_->planned().gradients.plan().info(); }

std::vector<double> Trainer::time_steps() {
  finish();
  return time_dispatches(state_->planned().gradients.binding().dispatches, state_->commands());
}

}  // namespace impasto
