// Runs any image-to-image model on frames of any size, with pre- and post-processing on the device.
//
// A frame is a `Texture`, or a tensor of shape [height, width, channels] as `Texture::of` interprets it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "impasto/session.h"
#include "impasto/textures.h"

namespace impasto {

/// The values that represent black (`low`) and white (`high`).
struct ValueRange {
  double low = 0;
  double high = 1;

  bool operator==(const ValueRange&) const = default;
};

/// How a frame is fitted to a model that does not accept its size, or that does not fit in memory at that
/// size.
enum class Fitting : std::uint8_t {
  Auto,    ///< Selects `Tile` if the model works locally, as an upscaler does, and `Resize` otherwise.
  Tile,    ///< The model runs on overlapping tiles, whose results are blended.
  Resize,  ///< The frame is resized for the model, and the result is resized back.
};

/// The edge detection settings that an edges-to-image generator was trained with. An `Effect` uses them as
/// its defaults.
struct TrainedEdges {
  std::optional<double> threshold;  ///< The default for `EffectSettings::edge_threshold`.
  std::optional<double> intensity;  ///< The default for `EffectSettings::edge_intensity`.
  std::optional<Size> size;         ///< The default for `EffectOptions::seen_size`.
};

/// The pre- and post-processing around a model, which its graph does not specify. Each colour is scaled to
/// `range` and then fed to the model as `(value - mean) / deviation`.
///
/// The members from `range` to `output`, and those from `lab` on, default to the model's metadata.
struct FrameOptions {
  /// The input's value range. If none of `range`, `mean` and `deviation` is set, all three are detected from
  /// the model: see docs/frames.md.
  std::optional<ValueRange> range;
  /// The output's value range, which is detected by default. Most models that output an image use the input's
  /// normalisation, including its mean and deviation.
  std::optional<ValueRange> out_range;
  /// The mean to subtract: empty, one value for all colours, or one per colour in the model's channel order.
  std::vector<double> mean;
  std::vector<double> deviation;  ///< The standard deviation to divide by, in the same form as `mean`.
  std::optional<bool> bgr;        ///< Whether the model's input and output are BGR rather than RGB.
  /// Whether the model works on linear light rather than on sRGB or a similar gamma encoding.
  std::optional<bool> linear;
  /// The name of the output that becomes the result. If it is empty, an output is chosen automatically.
  /// "NAME:4..6" and "NAME:4" select some of its channels, counted from 1, and the name may then be omitted.
  std::string output;

  /// Values for the model's other inputs, by name. Each is a frame, a full tensor, or one number that fills
  /// the input.
  NamedTensors extra_inputs;

  /// Further models, each of which takes the result of the one before, in the same graph. Each has its own
  /// normalisation, from its metadata or its graph, since the members above describe only the first model.
  std::vector<Model> then;

  /// The ratio of the result's size to the frame's. The default is the model's own scale factor.
  std::optional<double> scale;
  /// The result's upright size, in place of `scale`. A side of 0 follows from the other and the frame's
  /// shape.
  std::optional<Size> size;
  /// Whether the result is twice as wide, with the frame itself, resized, as its left half.
  bool compare = false;
  /// Whether the frame is a tileable texture. If so, the model sees past each edge to the opposite one
  /// (circular padding).
  bool wrap = false;
  /// Whether the result is the frame itself, with the mask that the model outputs as its alpha.
  bool mask_as_alpha = false;

  // These colour adjustments apply to the result, in this order. Saturation and hue leave a grey result
  // unchanged.
  double saturation = 1;      ///< The factor by which saturation is multiplied.
  double hue = 0;             ///< The hue rotation in turns, where 1 is 360 degrees.
  double contrast = 1;        ///< The factor by which each channel's distance from its mean is multiplied.
  std::optional<Tensor> lut;  ///< A colour lookup table, as `read_lut` returns it.

  /// Whether depth maps are displayed in a range that adapts slowly from frame to frame, as video needs.
  /// Otherwise each depth map is stretched from black to white on its own.
  bool steady = false;

  /// Whether the model is a colouriser, which takes L or grey and outputs the a and b of CIELAB.
  std::optional<bool> lab;
  /// How a frame is fitted to a model that cannot run at its size. The default is `Fitting::Auto`.
  std::optional<Fitting> fit;
  /// Values for the input's channels after the frame's own, such as a noise level, a mask or a guide image.
  /// The key is the channel number, counted from 1. Each value is a list of numbers or a frame, and fills as
  /// many channels as it has numbers or colours.
  std::map<std::int64_t, Tensor> channels;
  /// Whether the input's channels after the first frame's hold more frames, even if a trial run classifies
  /// them as guide images.
  bool stacked_frames = false;
  TrainedEdges edges;
};

/// Returns `options`, with the members that are not set filled in from the model's metadata.
FrameOptions with_metadata(FrameOptions options, const ModelInfo& model);

/// Writes a model as a single ONNX file, whose metadata stores those of `options` that have a metadata key.
void convert_model(const std::filesystem::path& from, const std::filesystem::path& to,
                   const FrameOptions& options);
void convert_model(std::span<const std::byte> bytes, const std::filesystem::path& to,
                   const FrameOptions& options);

/// Describes how a model processes frames, as inferred from its graph.
struct FrameTraits {
  std::string takes;  ///< A human-readable description of the input, such as "colour (NCHW) at 'input'".
  std::string gives;  ///< A human-readable description of the output.
  std::int64_t channels = 3;  ///< The number of input channels per frame.
  double scale = 1;           ///< The ratio of the result's width to the frame's.
  /// The step between the input sizes that the graph accepts, or 0 if it accepts only one size.
  std::int64_t size_multiple = 0;
  /// `width` and `height` are an input size that the graph accepts: the declared size, if there is one.
  std::int64_t width = 0;
  std::int64_t height = 0;
  /// The side of the square of input pixels that one pixel of the result depends on, or 0 if it depends on
  /// the whole frame.
  std::int64_t receptive_field = 0;
  /// Whether the result also depends on global statistics of the frame, as with instance norm.
  bool has_statistics = false;
  bool has_state = false;  ///< Whether the model is recurrent, so that its result depends on earlier frames.
  /// A human-readable description of the input and output ranges, and of how they were determined.
  std::string values;
  ValueRange input_extremes;   ///< The input values for black and white, averaged over the colour channels.
  ValueRange output_extremes;  ///< The output values for black and white, averaged over the colour channels.
};

/// Analyses a model. Throws if it is not an image-to-image model.
FrameTraits frame_traits(const Model& model, const FrameOptions& options = {});

/// A message about something that was assumed or done on the user's behalf.
struct Note {
  std::string text;
  /// The name of the member of `FrameOptions` or `EffectOptions` that overrides the assumption, or empty if
  /// there is none.
  std::string option;
};

/// Describes the plan that a session has compiled for frames of one size and format.
struct FramePlan {
  TensorInfo result;  ///< The type and shape of the result's first plane.
  std::vector<Note> notes;
  PlanInfo network;  ///< The plan of the model together with its pre- and post-processing.
};

class EffectStages;

/// Runs a model on frames, with all conversions on the device. Use a session from one thread at a time.
/// `Precision::Auto` selects fp32 for frames of float32, or of integers with more than 10 bits.
class FrameSession {
 public:
  FrameSession(Model model, Device device, FrameOptions frames = {}, SessionOptions options = {});
  FrameSession(Model model, Queue queue, FrameOptions frames = {}, SessionOptions options = {});
  FrameSession(FrameSession&& other) noexcept;
  FrameSession& operator=(FrameSession&& other) noexcept;
  ~FrameSession();

  /// Returns the number of consecutive frames that the model takes at once. The result corresponds to the
  /// frame at index `frame_count() / 2`.
  int frame_count() const;
  /// Returns whether a result depends on the frames of earlier runs.
  bool has_state() const;
  /// Returns a texture with the natural format and size for the result of `frame`. The caller fills in its
  /// planes.
  Texture result_for(const Texture& frame) const;

  /// Compiles a plan for frames of this size and format, unless the current plan matches them. Calling it is
  /// optional, since `run` and `enqueue` do so. The result is valid until the next plan is compiled.
  const FramePlan& prepare(const Tensor& frame);
  const FramePlan& prepare(const Texture& frame, const Texture& result);

  /// Returns the notes of the last plan, including those that its finished frames have added.
  const std::vector<Note>& notes();

  /// Runs a frame synchronously. An fp16 overflow is handled as in `Session::run`. Throws if the model's
  /// output contains NaN or infinity, or is far outside its range. NaN and infinity in the frame are replaced
  /// with black or white, which adds a note to the plan.
  Tensor run(const Tensor& frame);
  /// Runs a frame synchronously on textures. `frames` holds `frame_count()` frames. It may instead hold one,
  /// which is repeated, unless the model takes its frames in separate inputs. `result` may have any format
  /// and size.
  void run(std::span<const Texture> frames, const Texture& result);
  void run(const Texture& frame, const Texture& result) { run({&frame, 1}, result); }

  /// Queues a frame, as `Session::enqueue` does. A tensor `result` must have the type and shape that
  /// `prepare` reports. `Fence::wait` checks the model's output as `run` does: it throws the same errors and
  /// adds the same notes.
  Fence enqueue(const Tensor& frame, Tensor& result);
  Fence enqueue(std::span<const Texture> frames, const Texture& result);
  Fence enqueue(const Texture& frame, const Texture& result) { return enqueue({&frame, 1}, result); }

  /// Queues only a frame's copies and kernels, so that the caller's stream can be captured into a CUDA graph.
  /// There is no fence, the output is not checked, and nothing is read back to the host. Call it once before
  /// the capture, to compile the plan. The captured graph is valid until the next plan is compiled. Tiled
  /// frames are not supported.
  void launch(const Texture& frame, const Texture& result);

  /// Does what the first `start` of these formats would do before any slice: it plans, and on a GPU it times
  /// the kernels.
  void prepare_slices(const Texture& frame, const Texture& result);
  /// Starts a frame that runs in time slices, with the same result as `run`. The input has been read when the
  /// fence is done, and `finish` writes `result`. Running any other frame abandons the sliced one.
  Fence start(std::span<const Texture> frames, const Texture& result);
  Fence start(const Texture& frame, const Texture& result) { return start({&frame, 1}, result); }
  /// `advance`, `advance_to` and `step` each run one slice of the started frame, and return whether all of
  /// its work is done. `advance` runs for a time budget: the CPU works during the call, and a GPU is given as
  /// much work as takes that long.
  bool advance(double milliseconds);
  /// Runs until `progress()` reaches the given value.
  bool advance_to(double progress);
  bool step();  ///< Runs to the end of a fused layer.
  /// Returns the fraction of the started frame's time that is done, from 0 to 1. Returns 1 if no frame is in
  /// progress.
  double progress() const;
  /// Runs the rest of the started frame and queues the copy to its result. The fence behaves like that of
  /// `enqueue`.
  Fence finish();

  // These setters change an option for later frames, and keep the session's state from earlier frames. An
  // option is constant-folded into the plan until it first changes. That change compiles a new plan, and
  // later changes need none. Make the first change before the first frame to avoid the pause, and always
  // before the first `launch`.
  void set_saturation(double factor);
  void set_hue(double turns);
  void set_contrast(double factor);
  /// Replaces some of `FrameOptions::extra_inputs` and `FrameOptions::channels`: all of them, or none if it
  /// throws. An input on which the model's shapes depend cannot change. A tensor must keep its shape. A frame
  /// must be replaced by a frame, and one of another size or type compiles a new plan.
  void set_inputs(const NamedTensors& inputs, const std::map<std::int64_t, Tensor>& channels = {});

  /// Resets the state that is carried between frames, such as that of a recurrent model. A change of size or
  /// format also resets it.
  void reset();
  /// Returns a copy of that state, with which another session of the same model and options can go on.
  std::vector<Tensor> save_state();
  /// Replaces the state. Call `prepare` first, with the formats of the session that saved it.
  void load_state(const std::vector<Tensor>& state);

  /// Reruns the last frame and returns the milliseconds of each of the plan's steps.
  std::vector<double> time_steps();

 protected:
  FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options,
               std::shared_ptr<EffectStages> effects);
  void set_mix(double share);
  bool gives_depth() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
