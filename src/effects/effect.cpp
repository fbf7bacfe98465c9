#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/builtins/builtins.h"
#include "base/fail.h"
#include "effects/filters.h"
#include "effects/live_weights.h"
#include "impasto/effects.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

using namespace effects;

/// The numbers of the input that holds the settings.
enum Setting : std::uint8_t {
  EdgeLimit,
  Ink,
  ShadeGain,
  ShadeOffset,
  Rate,
  FeedbackShare,
  Smoothing,
  SettingCount
};

/// This and `check` take settings with their defaults filled in.
Tensor setting_values(const EffectSettings& settings) {
  const std::array numbers{std::pow(*settings.edge_threshold * kEdgeUnit, 2),
                           kWhite * (1 - *settings.edge_intensity),
                           settings.edge_opacity / kWhite,
                           1 - settings.edge_opacity,
                           settings.feedback_rate,
                           1 - settings.frame_share,
                           settings.smoothing};
  static_assert(numbers.size() == SettingCount);
  return Tensor::floats({SettingCount}, {numbers.begin(), numbers.end()});
}

void check(const EffectSettings& settings) {
  const auto within = [](const char* what, double value, double most) {
    if (!(value >= 0 && value <= most)) fail("{} is from 0 to {}, not {}", what, most, value);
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

class Effect::State final : public Stage {
 public:
  State(const Model& model, Queue queue, const EffectOptions& options, const TrainedEdges& trained)
      : queue_(std::move(queue)),
        options_(options),
        trained_(trained),
        weights_(model, options.blend, options.styles),
        setting_input_(queue_.upload(setting_values(options.settings.with_defaults(trained)))),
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
    if (const Tensor values = setting_values(settings);
        !std::ranges::equal(values.bytes(), setting_values(old).bytes()))
      queue_.write(setting_input_, values);
    if (settings.mix != old.mix) upload_weights();
    if (noise_ && (settings.noise != old.noise || settings.seconds != old.seconds)) fill_noise();
  }

  void set_style(const NamedTensors& parameters) {
    weights_.set_style(parameters);
    upload_weights();
  }

  bool has_state() const override { return options_.feedback || options_.smooths; }
  bool replaces_frame() const override { return options_.edges || options_.feedback || options_.seen_size; }

  Size seen_size(const Anatomy& anatomy, Size frame) const override {
    const Size declared = trained_.size.value_or(anatomy.input.size);
    const bool has_declared = declared.width > 0 && declared.height > 0;
    return options_.seen_size.value_or(replaces_frame() && has_declared ? declared : frame);
  }

  void begin(Extension& extension) override {
    if (options_.feedback && !extension.anatomy.gives_picture())
      fail("feedback needs a model that gives a picture, and this one gives {}", extension.anatomy.gives());
    weights_.extend(extension, weight_input_);
    if (options_.edges || has_state()) extension.inputs.emplace_back(kSettings, setting_input_);
    if (has_state())
      remember(extension, kIsWarm,
               {extension.writer.node("Max", {kIsWarm, extension.writer.number(1)}), 1, {1, 1}});
    if (!options_.feedback) return;
    const Size size = extension.seen_size;
    noise_.emplace(queue_.device(), DataType::Float32, Shape{1, 1, size.height, size.width});
    fill_noise();
    extension.inputs.emplace_back(kNoise, *noise_);
  }

  Planes before_model(Extension& extension, const Planes& colour, bool is_own) override {
    GraphWriter& writer = extension.writer;
    const Size size = extension.seen_size;
    Planes seen =
        writer.resize(colour, size, options_.edges ? Interpolation::Sampled : Interpolation::Linear);
    if (is_own) frame_ = seen;
    if (options_.feedback) {
      const Planes output{kLastOutput, extension.anatomy.result_colours(), size};
      seen = crossfade(writer, seen, fed_back(writer, output, setting(writer, Rate), {kNoise, 1, size}),
                       once_warm(writer, FeedbackShare));
    }
    if (!options_.edges) return seen;
    const Planes edges = find_edges(writer, seen, setting(writer, EdgeLimit), setting(writer, Ink));
    if (is_own) edges_ = edges;
    return edges;
  }

  Shaded after_model(Extension& extension, const Planes& colour) override {
    GraphWriter& writer = extension.writer;
    Planes result = colour;
    if (options_.feedback)
      remember(extension, kLastOutput, writer.resize(colour, extension.seen_size, Interpolation::Linear));
    if (options_.smooths) {
      const Planes still = stillness(writer, frame_, {kLastFrame, frame_.channels, frame_.size});
      const Planes share = writer.apply("Mul", still, {once_warm(writer, Smoothing)});
      result = crossfade(writer, result, {kLastResult, result.channels, result.size},
                         writer.resize(share, result.size, Interpolation::Linear).name);
      remember(extension, kLastFrame, frame_);
      remember(extension, kLastResult, result);
    }
    if (!options_.edges) return {result};
    return {result, writer.apply("Add", writer.apply("Mul", edges_, {setting(writer, ShadeGain)}),
                                 {setting(writer, ShadeOffset)})};
  }

 private:
  static constexpr const char* kSettings = "impasto.effects/settings";
  static constexpr const char* kNoise = "impasto.effects/noise";
  // States.
  static constexpr const char* kIsWarm = "impasto.effects/is_warm";  ///< 0 in the first frame, and then 1.
  static constexpr const char* kLastOutput = "impasto.effects/last_output";
  static constexpr const char* kLastFrame = "impasto.effects/last_frame";
  static constexpr const char* kLastResult = "impasto.effects/last_result";

  static std::string setting(GraphWriter& writer, Setting which) {
    return writer.slice(kSettings, 0, which, 1);
  }
  static std::string once_warm(GraphWriter& writer, Setting which) {
    return writer.node("Mul", {kIsWarm, setting(writer, which)});
  }

  static void remember(Extension& extension, const char* name, const Planes& planes) {
    extension.states.push_back(
        {{name, DataType::Float32, {1, planes.channels, planes.size.height, planes.size.width}},
         planes.name});
  }

  void upload_weights() const {
    if (weight_input_.shape()[0] > 0) queue_.write(weight_input_, weights_.mixed(mix()));
  }

  void fill_noise() const {
    constexpr double kLongestTime = 4096;  // Seconds, after which a float would make the noise coarse.
    const EffectSettings& settings = options_.settings;
    builtins::FillNoise fill{{static_cast<float*>(noise_->data()), static_cast<int>(noise_->shape()[3]),
                              static_cast<int>(noise_->shape()[2])},
                             {},
                             static_cast<float>(std::fmod(settings.seconds, kLongestTime))};
    std::ranges::transform(settings.noise, fill.amplitudes,
                           [](double amplitude) { return static_cast<float>(amplitude); });
    submit_kernel(queue_, BuiltinLaunch{fill, fill.noise.count()}, {}, {*noise_});
  }

  Queue queue_;
  EffectOptions options_;
  TrainedEdges trained_;
  LiveWeights weights_;
  DeviceTensor setting_input_;
  DeviceTensor weight_input_;
  std::optional<DeviceTensor> noise_;
  // In the graph that is being written, at the size that the model sees.
  Planes frame_;
  Planes edges_;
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

}  // namespace impasto
