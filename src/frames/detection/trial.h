// Runs a model, or its first layers, on pictures of our own. No frame of the user's ever takes part.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frames/detection/graph_index.h"
#include "frames/detection/image.h"
#include "frames/signature/signature.h"

namespace impasto::detection {

/// The model under examination, with what is known of it so far. All that it refers to must outlive it.
struct TrialContext {
  TrialContext(const Model& given_model, const ModelSignature& given_signature,
               const FrameOptions& given_options, std::optional<Device> given_device);

  Convention imagenet() const { return Convention::imagenet(signature.colours, options.bgr.value_or(false)); }
  /// Gives the smallest size that the whole model takes and that shows what it does.
  Size trial_size() const;
  /// Tells whether the model takes only a size at which one run would make the start noticeably slower.
  bool is_costly() const;
  /// Tells whether the model draws its result from a small latent; see `has_bottleneck`.
  bool is_generator() const;
  /// Gives the CPU or, for a costly run, the session's device.
  Device device_for(bool is_costly_run) const;

  const Model& model;
  const ModelSignature& signature;
  const FrameOptions& options;
  GraphIndex index;

 private:
  /// Gives the program at the anchor of the model's sizing, without its constants.
  const Program& outline() const;

  std::optional<Device> device_;
  mutable std::optional<Device> cpu_;
  mutable std::optional<Program> outline_;
};

/// Masks, spare channels and recurrent states are zeros, and any further picture is the same as the first.
class Trial {
 public:
  /// Plans the whole model, whose result is then brought to the size of the picture.
  explicit Trial(const TrialContext& context);
  /// Plans only what these NCHW values need, which may take sizes that the whole model does not.
  Trial(const TrialContext& context, Size size, std::span<const std::string> layers);

  /// The test picture at the size of this trial.
  const Image& picture() const { return picture_; }
  /// Gives the part of a picture that the model's result shows, which lacks the model's margin.
  Image shown(const Image& picture) const;

  /// Feeds a picture in 0..1 in this convention, and gives the result or the layers. It stands for all frames
  /// of a model that takes several, unless its channels hold each of them in turn.
  std::vector<Image> run(const Image& picture, const Convention& convention);

 private:
  const ModelSignature& signature_;
  Image picture_;
  Session session_;
};

}  // namespace impasto::detection
