// Pictures in and pictures out, for any image-to-image model and at any size.
//
// A frame is a tensor of uint8 or uint16 with the shape [height, width, channels]. One to four channels are
// grey, grey and alpha, RGB, and RGBA. Alpha is straight: the colours are not multiplied by it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "impasto/session.h"

namespace impasto {

/// The numbers that stand for black and for white.
struct ValueRange {
  double low = 0;
  double high = 1;
};

/// What a graph does not tell of itself. The model is fed `(value in range - mean) / deviation`.
struct FrameOptions {
  std::optional<ValueRange> range;  ///< By default 0..1, or 0..255 for a model that takes integers.
  /// By default a picture comes out as it went in, mean and deviation included, and a mask in 0..1.
  std::optional<ValueRange> out_range;
  std::vector<double> mean;       ///< None, one for all, or one for each colour in the model's order.
  std::vector<double> deviation;  ///< Likewise.
  bool bgr = false;               ///< The model takes and gives blue first.

  std::string output;  ///< The output to make the picture from. Empty chooses one.
  /// For the model's other inputs: frames, whole tensors, or one number to fill a tensor with.
  NamedTensors extra_inputs;

  std::optional<double> scale;  ///< The result's size against the frame's. By default the model's own.
  bool wrap = false;            ///< The frame repeats, so the model sees past each edge to the opposite one.

  /// Applied to the result, in this order. A grey one takes only the contrast.
  double saturation = 1;  ///< A factor.
  double hue = 0;         ///< A shift, in turns.
  double contrast = 1;    ///< A factor on each channel's distance from its mean.
};

/// How a model treats pictures, as found from its graph.
struct FrameTraits {
  std::string takes;  ///< For people, such as "RGB (NCHW) at 'input'".
  std::string gives;
  double scale = 1;  ///< The result's width against the picture's.
  /// Sizes that the graph takes lie this far apart. 0 if it takes only one.
  std::int64_t size_multiple = 0;
  std::int64_t width = 0;  ///< A size that it takes: the declared one, if there is one.
  std::int64_t height = 0;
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
  TensorInfo result;  ///< A frame of the same element type.
  std::vector<Note> notes;
  PlanInfo network;  ///< The model together with the conversions around it.
};

/// Runs a model on frames, with every conversion on the device. Use it from one thread at a time.
/// `Precision::Auto` is fp32 for 16-bit frames.
class FrameSession {
 public:
  FrameSession(Model model, Device device, FrameOptions frames = {}, SessionOptions options = {});
  FrameSession(Model model, Queue queue, FrameOptions frames = {}, SessionOptions options = {});
  FrameSession(FrameSession&& other) noexcept;
  FrameSession& operator=(FrameSession&& other) noexcept;
  ~FrameSession();

  /// Plans for frames like this one, unless the current plan serves them. `run` and `enqueue` do so
  /// themselves. The result is valid until the next plan.
  const FramePlan& prepare(const Tensor& frame);

  /// Runs a frame and waits for it. An overflow is met as `Session::run` meets it. NaN or infinity in the
  /// model's result is an error, and a result far outside its range adds a note to the plan.
  Tensor run(const Tensor& frame);

  /// Queues a frame, as `Session::enqueue` does. `result` has the type and shape that `prepare` gives.
  /// The fence's `wait` also throws if the model's result holds NaN or infinity.
  Fence enqueue(const Tensor& frame, Tensor& result);

  /// Runs the last frame again and gives the milliseconds of each of the plan's steps.
  std::vector<double> time_steps();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
