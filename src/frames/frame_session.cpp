// Implements `FrameSession` as a thin wrapper around `FrameRunner`.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "frames/frame_runner.h"

namespace impasto {

struct FrameSession::State : FrameRunner {
  using FrameRunner::FrameRunner;
};

FrameSession::FrameSession(Model model, Device device, FrameOptions frames, SessionOptions options)
    : FrameSession(std::move(model), Queue(std::move(device)), std::move(frames), options) {}

FrameSession::FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options)
    : FrameSession(std::move(model), std::move(queue), std::move(frames), options, nullptr) {}

FrameSession::FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options,
                           std::shared_ptr<EffectStages> effects)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), std::move(frames), options,
                                     std::move(effects))) {}

FrameSession::FrameSession(FrameSession&& other) noexcept = default;
FrameSession& FrameSession::operator=(FrameSession&& other) noexcept = default;
FrameSession::~FrameSession() = default;

int FrameSession::frame_count() const { return state_->model().signature().frame_count(); }

bool FrameSession::has_state() const { return state_->has_state(); }

Texture FrameSession::result_for(const Texture& frame) const { return state_->result_for(frame); }

const FramePlan& FrameSession::prepare(const Texture& frame, const Texture& result) {
  Arguments inputs;
  for (int index = 0; index < frame_count(); ++index) {
    for (const Shape& shape : frame.format.planes(frame.size))
      inputs.emplace_back(Surface{frame.format.type, shape});
  }
  state_->prepare({format_of(frame), format_of(result)}, inputs);
  return state_->plan();
}

const FramePlan& FrameSession::prepare(const Tensor& frame) {
  const Texture texture = Texture::of(frame);
  return prepare(texture, result_for(texture));
}

const std::vector<Note>& FrameSession::notes() { return state_->plan().notes; }

Tensor FrameSession::run(const Tensor& frame) {
  const TensorInfo& info = prepare(frame).result;
  Tensor result(info.type, info.shape);
  run(Texture::of(frame), Texture::of(result));
  return result;
}

void FrameSession::run(std::span<const Texture> frames, const Texture& result) {
  state_->run(state_->make_job(frames, result));
}

Fence FrameSession::enqueue(const Tensor& frame, Tensor& result) {
  const Texture texture = Texture::of(frame);
  Texture expected = result_for(texture);
  expected.planes[0].data = result.bytes().data();
  State::Job job = state_->make_job({&texture, 1}, expected);
  // The queue keeps tensors alive, which it cannot do for textures.
  std::fill_n(job.inputs.begin(), frame_count(), frame);
  job.outputs[0] = result;
  return state_->enqueue(std::move(job));
}

Fence FrameSession::enqueue(std::span<const Texture> frames, const Texture& result) {
  return state_->enqueue(state_->make_job(frames, result));
}

void FrameSession::launch(const Texture& frame, const Texture& result) { state_->launch(frame, result); }

void FrameSession::prepare_slices(const Texture& frame, const Texture& result) {
  prepare(frame, result);
  state_->prepare_slices();
}

Fence FrameSession::start(std::span<const Texture> frames, const Texture& result) {
  return state_->start_slices(state_->make_job(frames, result));
}

bool FrameSession::advance(double milliseconds) {
  if (!(milliseconds >= 0)) fail("a budget cannot be {} ms", milliseconds);
  return state_->advance({.milliseconds = milliseconds});
}

bool FrameSession::advance_to(double progress) {
  if (std::isnan(progress)) fail("a progress cannot be NaN");
  return state_->advance({.progress = progress});
}

bool FrameSession::step() { return state_->advance({.is_one_step = true}); }

double FrameSession::progress() const {
  const Slicer* slicer = state_->executor().slicer();
  return slicer != nullptr ? slicer->progress() : 1;
}

Fence FrameSession::finish() { return state_->finish_slices(); }

void FrameSession::reset() { state_->state().reset(state_->executor().queue()); }

std::vector<Tensor> FrameSession::save_state() {
  std::vector<Tensor> copies;
  for (const Argument& state : state_->state().current()) {
    const auto* on_device = std::get_if<DeviceTensor>(&state);
    const Tensor host =
        on_device != nullptr ? state_->executor().queue().read(*on_device) : std::get<Tensor>(state);
    copies.push_back(host.converted(host.type()));
  }
  return copies;
}

void FrameSession::load_state(const std::vector<Tensor>& state) {
  TemporalState& own = state_->state();
  if (own.is_pinned()) fail("the state of a launched frame cannot be replaced");
  if (state.size() != own.current().size())
    fail("the plan has {} tensors of state, not {}; call prepare first", own.current().size(), state.size());
  Arguments copies;
  for (const Tensor& tensor : state) copies.emplace_back(tensor.converted(tensor.type()));
  own.advance(std::move(copies));
}

void FrameSession::set_saturation(double factor) {
  check_adjustments(factor, 0, 1);
  state_->change({{kSaturationKey, scalar_tensor(factor)}});
}

void FrameSession::set_hue(double turns) {
  check_adjustments(1, turns, 1);
  state_->change({{kHueKey, scalar_tensor(turns - std::floor(turns))}});
}

void FrameSession::set_contrast(double factor) {
  check_adjustments(1, 0, factor);
  state_->change({{kContrastKey, scalar_tensor(factor)}});
}

void FrameSession::set_inputs(const NamedTensors& inputs, const std::map<std::int64_t, Tensor>& channels) {
  FrameModel& model = state_->model();
  std::vector<ParameterChange> changes;
  // The values are copied, since the caller may write to its tensors afterwards.
  FrameOptions copies{.extra_inputs = inputs, .channels = channels};
  for (auto& [name, value] : copies.extra_inputs) {
    value = value.converted(value.type());
    changes.push_back(model.change_for_input(name, value));
  }
  for (auto& [channel, value] : copies.channels) {
    value = value.converted(value.type());
    std::ranges::move(model.changes_for_channel(channel, value), std::back_inserter(changes));
  }
  state_->change(changes);
  for (const auto& [name, value] : copies.extra_inputs) model.set_input(name, value);
  for (const auto& [channel, value] : copies.channels) model.set_channel(channel, value);
}

bool FrameSession::gives_depth() const {
  return std::ranges::any_of(state_->chain().models(), [](const FrameModel& model) {
    return model.signature().output_kind == OutputKind::Depth;
  });
}

void FrameSession::set_mix(double share) { state_->executor().set_mix(share); }

std::vector<double> FrameSession::time_steps() { return state_->executor().time_steps(); }

}  // namespace impasto
