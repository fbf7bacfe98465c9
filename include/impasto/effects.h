// Real-time effects around a model, and frame interpolation between its results.
#pragma once

#include <array>

#include "impasto/frames.h"

namespace impasto {

/// The parameters that can change on every frame without a new plan. Each applies only if its effect is
/// enabled in `EffectOptions`.
struct EffectSettings {
  /// The gradient magnitude at which a pixel is an edge, from 0 to 3. The gradient is the Roberts cross over
  /// RGB in 0..1. The default comes from the model's `TrainedEdges`, or is 0.5.
  std::optional<double> edge_threshold;
  /// How dark the edges are in the model's input, from 0 to 1. The default comes from the model's
  /// `TrainedEdges`, or is 0.5.
  std::optional<double> edge_intensity;
  double edge_opacity = 0;  ///< How much the edges darken the result, from 0 to 1.

  /// The weight interpolation factor, where 0 selects the model's own weights and 1 those of
  /// `EffectOptions::blend`.
  double mix = 0;

  /// The gain of the feedback loop, from 0 to 2. The next input is `output * feedback_rate + noise`, where
  /// black is -1 and white is 1.
  double feedback_rate = 1;
  /// The amplitudes of the coarse, fine and finest layers of simplex noise, each from 0 to 1.
  std::array<double, 3> noise{};
  double seconds = 0;  ///< The time at which the animated noise is sampled.
  /// The weight of the incoming frame against the feedback, from 0 to 1. The first frame always has weight 1.
  double frame_share = 0;

  /// The weight of the previous result in the pixels where the frame has not changed, from 0 to 0.99.
  double smoothing = 0.8;

  /// Returns these settings with the defaults of `edge_threshold` and `edge_intensity` filled in.
  EffectSettings with_defaults(const TrainedEdges& trained) const;
};

/// Selects the effects, which are fixed for the lifetime of an `Effect`.
struct EffectOptions {
  bool edges = false;  ///< Feeds the model the frame's edges, as dark lines on white.
  /// Feeds the model its own previous output or, with `edges`, the edges of that output.
  bool feedback = false;
  bool smooths = false;  ///< Enables temporal smoothing, which reduces flicker.
  bool styles = false;   ///< Enables `Effect::set_style`.
  /// A second model of the same architecture, whose weights are interpolated with the first model's.
  std::optional<Model> blend;
  /// The size to which a frame is resized for the model. The default is the frame's own size. With `edges` or
  /// `feedback`, it is the size that the model was trained at or declares, if there is one.
  std::optional<Size> seen_size;

  EffectSettings settings;  ///< The initial settings.
};

/// Returns a model's style: the scales and biases of its normalisation layers, by name.
NamedTensors style_of(const Model& model);
/// Returns the style of `other`, which must have the same architecture as `model`, under the names that
/// `model` uses.
NamedTensors style_of(const Model& model, const Model& other);

/// A `FrameSession` with effects, which run on the device as part of each frame.
///
/// Changes are queued, and apply to the frames that start after them, including replays of a captured CUDA
/// graph. Do not make changes while the stream is being captured.
class Effect : public FrameSession {
 public:
  Effect(const Model& model, const Queue& queue, const EffectOptions& effects,
         const FrameOptions& frames = {}, SessionOptions options = {});

  /// Replaces all settings for later frames. Throws if a value is out of range.
  void set(const EffectSettings& settings);
  /// Replaces some or all of the parameters that `style_of` returns. It needs `EffectOptions::styles`.
  void set_style(const NamedTensors& parameters);
  /// Replaces them with those of a model of the same architecture.
  void set_style_from(const Model& other);

 private:
  class State;
  Effect(std::shared_ptr<State> state, const Model& model, const Queue& queue, FrameOptions frames,
         SessionOptions options);

  std::shared_ptr<State> effects_;
};

/// The motion vectors and depth that a renderer provides for a frame. Both textures hold floats, and have the
/// same size.
struct Guides {
  Texture motion;  ///< Each pixel's displacement since the previous frame, in the red and green channels.
  /// The factors that convert the motion vectors to pixels of `motion`, with x to the right and y down in the
  /// upright image.
  std::array<double, 2> motion_scale{1, 1};
  std::optional<Texture> depth;  ///< Each pixel's distance from the camera, in the red channel.
  /// The number of pixels, from 0 to 64, by which a model's strokes extend past an object's outline. The
  /// motion of the nearer surface is dilated by this radius, which needs `depth`.
  int halo = 2;
};

/// Interpolates frames between the last two results of a model, using motion compensation. It is for models
/// that take several frame times per result. All work is queued. Use an interpolator from one thread at a
/// time.
class Interpolator {
 public:
  explicit Interpolator(const Queue& queue);
  Interpolator(Interpolator&& other) noexcept;
  Interpolator& operator=(Interpolator&& other) noexcept;
  ~Interpolator();

  /// Records the guides of a frame that the model starts on. `frames` is the number of frames since the
  /// previously marked one. The guides have been read when the fence is done.
  Fence mark(const Guides& guides, int frames);
  /// Records a frame that the model starts on, without a renderer's guides. The motion is estimated as the
  /// optical flow between this frame and the previously marked one.
  Fence mark(const Texture& frame);
  /// Adds the model's result for the frame that was marked last.
  Fence add(const Texture& result);

  /// Draws an interpolated frame into `target`. A `position` of 0 is the second-to-last result, and 1 is the
  /// last.
  Fence draw(double position, const Texture& target);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
