// Pictures in and pictures out, for any image-to-image model and at any size.
//
// A frame is a `Texture`, or a tensor [height, width, channels] as `Texture::of` reads it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "impasto/session.h"
#include "impasto/textures.h"

namespace impasto {

/// The numbers that stand for black and for white.
struct ValueRange {
  double low = 0;
  double high = 1;

  bool operator==(const ValueRange&) const = default;
};

/// How a picture reaches a model that does not take its size, or does not fit in memory at that size.
enum class Fitting : std::uint8_t {
  Auto,    ///< In tiles if the model works locally, as an upscaler does, and else resized.
  Tile,    ///< In overlapping tiles, whose results are blended.
  Resize,  ///< Resized, and the result back.
};

/// What a generator that paints from edges was trained on. An `Effect` starts from it.
struct TrainedEdges {
  std::optional<double> threshold;  ///< See `EffectSettings`.
  std::optional<double> intensity;
  std::optional<Size> size;  ///< See `EffectOptions::seen_size`.
};

/// What a graph does not tell of itself. The model is fed `(value in range - mean) / deviation`.
/// Where the options from `range` to `output`, and from `lab` on, are not set, the model's metadata sets
/// them.
struct FrameOptions {
  /// Without this, a mean and a deviation, all three are found from the model: see docs/frames.md.
  std::optional<ValueRange> range;
  /// By default it is found too. Most pictures come out as they went in, mean and deviation included.
  std::optional<ValueRange> out_range;
  std::vector<double> mean;       ///< None, one for all, or one for each colour in the model's order.
  std::vector<double> deviation;  ///< Likewise.
  std::optional<bool> bgr;        ///< The model takes and gives blue first.
  std::optional<bool> linear;     ///< It works on linear light, and not on sRGB or the like.
  /// The output to make the picture from. Empty chooses one. "NAME:4..6" and "NAME:4" pick some of its
  /// channels, counted from 1, and the name may then be left out.
  std::string output;

  /// For the model's other inputs: frames, whole tensors, or one number to fill a tensor with.
  NamedTensors extra_inputs;

  std::optional<double> scale;  ///< The result's size against the frame's. By default the model's own.
  bool wrap = false;            ///< The frame repeats, so the model sees past each edge to the opposite one.
  bool mask_as_alpha = false;   ///< The result is the frame itself, with the model's mask as its alpha.

  /// Applied to the result, in this order. A grey one takes only the contrast.
  double saturation = 1;      ///< A factor.
  double hue = 0;             ///< A shift, in turns.
  double contrast = 1;        ///< A factor on each channel's distance from its mean.
  std::optional<Tensor> lut;  ///< See `read_lut`.

  /// The depth of each frame is shown on a scale that follows the frames before it slowly, as a video needs.
  /// Otherwise each is stretched from black to white by itself.
  bool steady = false;

  std::optional<bool> lab;  ///< The model is a colouriser: it takes L, or grey, and gives a and b of CIELAB.
  std::optional<Fitting> fit;
  /// For the channels of the input after the picture's own, counted from 1: a noise level, a mask or a guide.
  /// Each is numbers or a frame, and fills as many channels as it has numbers or colours.
  std::map<std::int64_t, Tensor> channels;
  /// Those channels hold further frames, even if a trial run takes them for guides.
  bool stacked_frames = false;
  TrainedEdges edges;
};

/// Gives `options`, with the model's metadata for those that are not set.
FrameOptions with_metadata(FrameOptions options, const ModelInfo& model);

/// Writes a model as one ONNX file, with the options that metadata can hold among its metadata.
void convert_model(const std::filesystem::path& from, const std::filesystem::path& to,
                   const FrameOptions& options);
void convert_model(std::span<const std::byte> bytes, const std::filesystem::path& to,
                   const FrameOptions& options);

/// How a model treats pictures, as found from its graph.
struct FrameTraits {
  std::string takes;  ///< For people, such as "RGB (NCHW) at 'input'".
  std::string gives;
  std::int64_t channels = 3;  ///< That it takes of each frame.
  double scale = 1;           ///< The result's width against the picture's.
  /// Sizes that the graph takes lie this far apart. 0 if it takes only one.
  std::int64_t size_multiple = 0;
  std::int64_t width = 0;  ///< A size that it takes: the declared one, if there is one.
  std::int64_t height = 0;
  /// The side of the square that one pixel of the result depends on. 0 if that is the whole picture.
  std::int64_t receptive_field = 0;
  bool has_statistics = false;  ///< Whether statistics of the whole picture count as well.
  bool has_state = false;       ///< Whether it remembers earlier frames.
  std::string values;           ///< For people: the ranges that it takes and gives, and how they are known.
  ValueRange input_extremes;    ///< The numbers that it takes for black and white, as means over its colours.
  ValueRange output_extremes;   ///< Those that it gives.
};

/// Refuses a model that does not turn a picture into a picture.
FrameTraits frame_traits(const Model& model, const FrameOptions& options = {});

/// Something that was assumed or done on the user's behalf.
struct Note {
  std::string text;
  std::string option;  ///< The member of `FrameOptions` that overrides it, if one does.
};

/// How frames of one size and type are run.
struct FramePlan {
  TensorInfo result;  ///< The result's first plane.
  std::vector<Note> notes;
  PlanInfo network;  ///< The model together with the conversions around it.
};

class EffectStages;

/// Runs a model on frames, with every conversion on the device. Use it from one thread at a time.
/// `Precision::Auto` is fp32 for frames of more than 10 bits.
class FrameSession {
 public:
  FrameSession(Model model, Device device, FrameOptions frames = {}, SessionOptions options = {});
  FrameSession(Model model, Queue queue, FrameOptions frames = {}, SessionOptions options = {});
  FrameSession(FrameSession&& other) noexcept;
  FrameSession& operator=(FrameSession&& other) noexcept;
  ~FrameSession();

  /// How many frames in a row the model takes. The result belongs to the one at half that count.
  int frame_count() const;
  bool has_state() const;
  /// The format and size that suit the result of such a frame. Its planes are for the caller to fill in.
  Texture result_for(const Texture& frame) const;

  /// Plans for frames like this one, unless the current plan serves them. `run` and `enqueue` do so
  /// themselves. The result is valid until the next plan.
  const FramePlan& prepare(const Tensor& frame);
  const FramePlan& prepare(const Texture& frame, const Texture& result);

  /// The notes of the last plan, with those that its finished frames have added.
  const std::vector<Note>& notes();

  /// Runs a frame and waits for it. An overflow is met as `Session::run` meets it. NaN or infinity in the
  /// model's result is an error, and so is a result far outside its range. In the frame they are replaced,
  /// which adds a note to the plan.
  Tensor run(const Tensor& frame);
  /// `frames` are as many as the model takes, or one to stand for all. `result` has any format and size.
  void run(std::span<const Texture> frames, const Texture& result);
  void run(const Texture& frame, const Texture& result) { run({&frame, 1}, result); }

  /// Queues a frame, as `Session::enqueue` does. A tensor `result` has the type and shape that `prepare`
  /// gives. The fence's `wait` also throws if the model's result is wrong in those ways, and adds the notes.
  Fence enqueue(const Tensor& frame, Tensor& result);
  Fence enqueue(std::span<const Texture> frames, const Texture& result);
  Fence enqueue(const Texture& frame, const Texture& result) { return enqueue({&frame, 1}, result); }

  /// Queues only a frame's copies and kernels, so the caller's stream may be captured into a CUDA graph.
  /// There is no fence and no check, and nothing comes to the host. Call it once before the capture, which
  /// plans. The graph serves until the next plan. Not for frames in tiles.
  void launch(const Texture& frame, const Texture& result);

  /// Starts a frame that runs in slices, with the same result as a whole one. The frame is read by the time
  /// that the fence is done, and `result` is written by `finish`. Any other frame abandons it.
  Fence start(std::span<const Texture> frames, const Texture& result);
  Fence start(const Texture& frame, const Texture& result) { return start({&frame, 1}, result); }
  /// Each of these does some of its work, and says whether all is done. The CPU works in the call, and a GPU
  /// is given work that lasts that long.
  bool advance(double milliseconds);
  bool advance_to(double progress);
  bool step();  ///< To the end of a fused layer.
  /// From 0 to 1, by time. It is 1 if no frame is under way.
  double progress() const;
  /// Does what is left, and queues the copy of the result. The fence is like that of `enqueue`.
  Fence finish();

  // These change an option for the frames that follow, and keep what the session remembers of earlier ones.
  // An option that has never changed is folded into the plan, so its first change plans once more, and later
  // ones cost nothing. Make that first change before the first frame to avoid the pause, and before any
  // `launch`.
  void set_saturation(double factor);
  void set_hue(double turns);
  void set_contrast(double factor);
  /// Replaces one of `FrameOptions::extra_inputs`, unless the model's shapes depend on it. A tensor keeps its
  /// shape. A picture stays a picture, and one of another size or type plans again.
  void set_input(const std::string& name, const Tensor& value);
  /// Replaces one of `FrameOptions::channels` in the same way.
  void set_channel(std::int64_t channel, const Tensor& value);

  /// Makes a recurrent model forget the frames so far, as a change of size or format does.
  void reset();

  /// Runs the last frame again and gives the milliseconds of each of the plan's steps.
  std::vector<double> time_steps();

 protected:
  FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options,
               std::shared_ptr<EffectStages> effects);
  void set_mix(double share);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
