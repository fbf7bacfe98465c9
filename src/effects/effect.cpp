#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/builtins/builtins.h"
#include "base/fail.h"
#include "effects/live_weights.h"
#include "effects/stages.h"
#include "impasto/effects.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

using namespace effects;

/// Throws if a setting is out of range. The defaults must already be filled in.
void check(const EffectSettings& settings) {
  const auto within = [](const char* what, double value, double max) {
    if (!(value >= 0 && value <= max)) fail("{} is from 0 to {}, not {}", what, max, value);
  };
  within("an edge threshold", *settings.edge_threshold, 3);
  within("an edge intensity", *settings.edge_intensity, 1);
  within("an edge opacity", settings.edge_opacity, 1);
  within("a mix", settings.mix, 1);
  within("a feedback rate", settings.feedback_rate, 2);
  for (const double amplitude : settings.noise) within("an amplitude of noise", amplitude, 1);
  within("the frame's share", settings.frame_share, 1);
  within("smoothing", settings.smoothing, 0.99);
  if (!std::isfinite(settings.seconds)) fail("the time cannot be {}", settings.seconds);
}

}  // namespace

EffectSettings EffectSettings::with_defaults(const TrainedEdges& trained) const {
  EffectSettings settings = *this;
  settings.edge_threshold = edge_threshold.value_or(trained.threshold.value_or(0.5));
  settings.edge_intensity = edge_intensity.value_or(trained.intensity.value_or(0.5));
  return settings;
}

class Effect::State final : public EffectStages {
 public:
  State(const Model& model, Queue queue, const EffectOptions& options, const TrainedEdges& trained)
      : model_(model),
        queue_(std::move(queue)),
        options_(options),
        trained_(trained),
        weights_(model, options.blend, options.styles),
        setting_input_(queue_.upload(pack_settings(options.settings.with_defaults(trained)))),
        weight_input_(queue_.upload(weights_.mixed(options.settings.mix))) {
    options_.settings = options.settings.with_defaults(trained);
    check(options_.settings);
    if (options.seen_size) PixelFormat().planes(*options.seen_size);
  }

  double mix() const { return options_.settings.mix; }

  void set(const EffectSettings& given) {
    const EffectSettings settings = given.with_defaults(trained_);
    check(settings);
    const EffectSettings old = std::exchange(options_.settings, settings);
    if (const Tensor values = pack_settings(settings);
        !std::ranges::equal(values.bytes(), pack_settings(old).bytes()))
      queue_.write(setting_input_, values);
    if (settings.mix != old.mix) upload_weights();
    if (noise_ && (settings.noise != old.noise || settings.seconds != old.seconds)) fill_noise();
  }

  void set_style(const NamedTensors& parameters) {
    weights_.set_style(parameters);
    upload_weights();
  }

  void set_style_from(const Model& other) {
    if (!options_.styles) fail("the style can change only if one was given at the start");
    set_style(style_of(model_, other));
  }

  bool has_state() const override { return options_.feedback || options_.smooths; }
  bool has_feedback() const override { return options_.feedback; }
  bool replaces_frame() const override { return options_.edges || options_.feedback || options_.seen_size; }

  Size seen_size(const ModelSignature& signature, Size frame) const override {
    const Size declared = trained_.size.value_or(signature.input.size);
    const bool has_declared = declared.width > 0 && declared.height > 0;
    return options_.seen_size.value_or(replaces_frame() && has_declared ? declared : frame);
  }

  Stages before_model(const ModelSignature& signature, Size size) override {
    if (options_.feedback && !signature.gives_picture())
      fail("feedback needs a model that gives a picture, and this one gives {}", signature.gives());
    Stages stages{weights_.stage(weight_input_),
                  resize_stage(size, options_.edges ? Interpolation::Sampled : Interpolation::Linear)};
    if (options_.feedback) {
      noise_.emplace(queue_.device(), DataType::Float32, Shape{1, 1, size.height, size.width});
      fill_noise();
      stages.push_back(feedback_stage(setting_input_, *noise_, signature.result_colours()));
    }
    if (options_.edges) stages.push_back(edge_stage(setting_input_));
    return stages;
  }

  Stages after_model() override {
    Stages stages;
    if (options_.feedback) stages.push_back(keep_output_stage());
    if (options_.smooths) stages.push_back(smoothing_stage(setting_input_));
    return stages;
  }

 private:
  void upload_weights() const {
    if (weight_input_.shape()[0] > 0) queue_.write(weight_input_, weights_.mixed(mix()));
  }

  void fill_noise() const {
    // The time wraps after this many seconds, beyond which float precision would make the noise coarse.
    constexpr double kTimePeriod = 4096;
    const EffectSettings& settings = options_.settings;
    builtins::FillNoise fill{{static_cast<float*>(noise_->data()), static_cast<int>(noise_->shape()[3]),
                              static_cast<int>(noise_->shape()[2])},
                             {},
                             static_cast<float>(std::fmod(settings.seconds, kTimePeriod))};
    std::ranges::transform(settings.noise, fill.amplitudes,
                           [](double amplitude) { return static_cast<float>(amplitude); });
    submit_kernel(queue_, BuiltinLaunch{fill, fill.noise.count()}, {}, {*noise_});
  }

  Model model_;
  Queue queue_;
  EffectOptions options_;
  TrainedEdges trained_;
  LiveWeights weights_;
  DeviceTensor setting_input_;
  DeviceTensor weight_input_;
  std::optional<DeviceTensor> noise_;
};

Effect::Effect(const Model& model, const Queue& queue, const EffectOptions& effects,
               const FrameOptions& frames, SessionOptions options)
    : Effect(std::make_shared<State>(model, queue, effects, with_metadata(frames, model.info()).edges), model,
             queue, frames, options) {}

Effect::Effect(std::shared_ptr<State> state, const Model& model, const Queue& queue, FrameOptions frames,
               SessionOptions options)
    : FrameSession(model, queue, std::move(frames), options, state), effects_(std::move(state)) {
  set_mix(effects_->mix());
}

void Effect::set(const EffectSettings& settings) {
  effects_->set(settings);
  set_mix(settings.mix);
}

void Effect::set_style(const NamedTensors& parameters) { effects_->set_style(parameters); }

void Effect::set_style_from(const Model& other) { effects_->set_style_from(other); }

}  // namespace impasto
