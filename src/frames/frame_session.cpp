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

/// The end of a queued frame, which fails if the model's result was not finite.
struct CheckedFrame : Signal {
  Fence fence;
  Tensor mean;  ///< Of the model's result.
  Precision precision = Precision::Fp32;

  bool done() const override { return fence.done(); }

  bool is_finite() const {
    fence.wait();
    return std::isfinite(mean.values<float>()[0]);
  }

  void wait() const override {
    if (is_finite()) return;
    fail("the model's result holds NaN or infinity; {}",
         precision == Precision::Fp16 ? "it may overflow in fp16, so try the precision fp32"
                                      : "check the range of values that it takes");
  }
};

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
    if (chosen.precision == Precision::Auto && (overflowed || format.type == DataType::UInt16)) {
      chosen.precision = Precision::Fp32;
    }
    const Model wrapped = Internals::make_model(std::move(graph));
    Internals::state(wrapped).weights = Internals::state(model).weights;
    Session session(wrapped, queue, chosen);
    const PlanInfo& network = take_over(session, inputs);
    FramePlan plan{network.outputs.front(), explain(model.info(), anatomy, frames, format, fit), network};
    if (overflowed) plan.notes.push_back({"the model overflowed in fp16, so it was run again in fp32"});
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

  /// Memory that the device writes while other work runs is slow to get, so finished checks are used again.
  std::shared_ptr<CheckedFrame> free_check() {
    const auto is_free = [](const auto& check) { return check.use_count() == 1 && check->done(); };
    if (const auto found = std::ranges::find_if(checks, is_free); found != checks.end()) return *found;
    auto check = std::make_shared<CheckedFrame>();
    check->mean = queue.device().host_tensor(DataType::Float32, current->plan.network.outputs.back().shape);
    return checks.emplace_back(std::move(check));
  }

  /// The plan serves `frame`.
  std::shared_ptr<CheckedFrame> enqueue(const Tensor& frame, const Tensor& result) {
    std::shared_ptr<CheckedFrame> check = free_check();
    std::array outputs = {result, check->mean};
    current->inputs.find(kFrameInput)->second = frame;
    check->fence = current->session.enqueue(current->inputs, outputs);
    check->precision = current->plan.network.precision;
    return check;
  }

  Model model;
  Queue queue;
  FrameOptions frames;
  SessionOptions options;
  Anatomy anatomy;
  bool overflowed = false;
  std::vector<std::shared_ptr<CheckedFrame>> checks;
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
  const FramePlan& plan = prepare(frame);
  Tensor result(plan.result.type, plan.result.shape);
  std::shared_ptr<CheckedFrame> check = state_->enqueue(frame, result);
  if (!check->is_finite() && state_->options.precision == Precision::Auto &&
      check->precision == Precision::Fp16) {
    state_->overflowed = true;
    state_->plan_for(frame);
    check = state_->enqueue(frame, result);
  }
  check->wait();
  state_->judge_range(check->mean.values<float>()[0]);
  return result;
}

Fence FrameSession::enqueue(const Tensor& frame, Tensor& result) {
  prepare(frame);
  return Internals::make_fence(state_->enqueue(frame, result));
}

std::vector<double> FrameSession::time_steps() {
  if (!state_->current) fail("there is no frame to time yet");
  return state_->current->session.time_steps();
}

}  // namespace impasto
