#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "frames/notes.h"
#include "frames/wrapper.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

/// How much of the opposite edge a model sees in a repeating frame, in pixels.
constexpr std::int64_t kWrapBorder = 64;

/// Of the model's result.
double checked_mean(const Tensor& mean) {
  const float value = mean.values<float>()[0];
  if (!std::isfinite(value))
    fail("the model's result holds NaN or infinity; check the range of values that it takes");
  return value;
}

}  // namespace

struct FrameSession::State {
  /// The wrapped model for frames of one format.
  struct Current {
    FrameFormat format;
    Session session;
    NamedTensors inputs;
    FramePlan plan;
    bool doubts_range = false;  ///< Whether the plan's notes say so.
  };

  State(Model given_model, Queue given_queue, FrameOptions given_frames, SessionOptions given_options)
      : model(std::move(given_model)),
        queue(std::move(given_queue)),
        frames(std::move(given_frames)),
        options(given_options),
        anatomy(examine(model, frames)) {}

  void plan_for(const Tensor& frame) {
    const FrameFormat format = format_of(frame);
    const Fit fit =
        fit_picture(size_probe(model, anatomy), anatomy.sizing, format.size, frames.wrap ? kWrapBorder : 0);
    if (frames.wrap && fit.before == 0) {
      fail("cannot wrap: the model takes only {}x{}, which leaves no room for a border", fit.size.width,
           fit.size.height);
    }
    auto [graph, inputs] = wrap_model(Internals::state(model).graph, anatomy, frames, format, fit);
    inputs[std::string(kFrameInput)] = frame;

    SessionOptions chosen = options;
    if (chosen.precision == Precision::Auto && format.type == DataType::UInt16)
      chosen.precision = Precision::Fp32;
    if (overflow_note) chosen.precision = Precision::Fp32;
    const Model wrapped = Internals::make_model(std::move(graph));
    Internals::state(wrapped).weights = Internals::state(model).weights;
    Session session(wrapped, queue, chosen);
    const PlanInfo& network = take_over(session, inputs);
    FramePlan plan{network.outputs.front(), explain(model.info(), anatomy, frames, format, fit), network};
    for (const std::string& text : network.notes) plan.notes.push_back({text});
    if (overflow_note) plan.notes.push_back(*overflow_note);
    current.emplace(Current{format, std::move(session), std::move(inputs), std::move(plan)});
  }

  /// The old plan holds the packed weights for the new one, unless the device has no room for both.
  const PlanInfo& take_over(Session& session, const NamedTensors& inputs) {
    try {
      return session.prepare(inputs);
    } catch (const Error&) {
      if (!current) throw;
      current.reset();
      return session.prepare(inputs);
    }
  }

  void judge_range(double mean) {
    if (current->doubts_range) return;
    if (const std::optional<Note> doubt = doubt_range(anatomy, frames, mean)) {
      current->plan.notes.push_back(*doubt);
      current->doubts_range = true;
    }
  }

  /// A session that has fallen back to fp32 says so in its last note.
  void follow_precision() {
    const PlanInfo& network = current->session.prepare(current->inputs);
    if (network.precision == current->plan.network.precision) return;
    overflow_note = current->plan.notes.emplace_back(Note{network.notes.back()});
    current->plan.network = network;
  }

  const NamedTensors& inputs_with(const Tensor& frame) {
    current->inputs.find(kFrameInput)->second = frame;
    return current->inputs;
  }

  Model model;
  Queue queue;
  FrameOptions frames;
  SessionOptions options;
  Anatomy anatomy;
  std::optional<Note> overflow_note;  ///< Once there is one, all sizes run in fp32.
  Recycler<Tensor> means;
  std::optional<Current> current;
};

FrameSession::FrameSession(Model model, Device device, FrameOptions frames, SessionOptions options)
    : FrameSession(std::move(model), Queue(std::move(device)), std::move(frames), options) {}

FrameSession::FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), std::move(frames), options)) {}

FrameSession::FrameSession(FrameSession&& other) noexcept = default;
FrameSession& FrameSession::operator=(FrameSession&& other) noexcept = default;
FrameSession::~FrameSession() = default;

const FramePlan& FrameSession::prepare(const Tensor& frame) {
  if (!state_->current || state_->current->format != format_of(frame)) state_->plan_for(frame);
  return state_->current->plan;
}

Tensor FrameSession::run(const Tensor& frame) {
  prepare(frame);
  const std::vector<Tensor> outputs = state_->current->session.run(state_->inputs_with(frame));
  state_->follow_precision();
  state_->judge_range(checked_mean(outputs.back()));
  return outputs.front();
}

Fence FrameSession::enqueue(const Tensor& frame, Tensor& result) {
  const Shape& shape = prepare(frame).network.outputs.back().shape;
  const std::shared_ptr<Tensor> mean = state_->means.take(sizeof(float), [&] {
    return std::make_unique<Tensor>(state_->queue.device().host_tensor(DataType::Float32, shape));
  });
  // The queue's copy of this tensor keeps the memory from being used again.
  std::array outputs = {result, Tensor(mean->type(), shape, {mean, mean->bytes().data()})};
  Fence fence = state_->current->session.enqueue(state_->inputs_with(frame), outputs);
  Internals::add_check(fence, [mean] { checked_mean(*mean); });
  return fence;
}

std::vector<double> FrameSession::time_steps() {
  if (!state_->current) fail("there is no frame to time yet");
  return state_->current->session.time_steps();
}

}  // namespace impasto
