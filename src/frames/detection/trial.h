// Trial runs, which run a model or its first layers on synthetic test images. They never use a frame from the
// user.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frames/detection/graph_index.h"
#include "frames/detection/host_image.h"
#include "frames/signature/signature.h"

namespace impasto::detection {

/// The model that is being analysed, and what is known about it so far. Everything that the context refers to
/// must outlive it.
struct TrialContext {
  TrialContext(const Model& given_model, const ModelSignature& given_signature,
               const FrameOptions& given_options, std::optional<Device> given_device);

  Normalization imagenet() const {
    return Normalization::imagenet(signature.colours, options.bgr.value_or(false));
  }
  /// Returns a small input size that the whole model accepts, but that is large enough to show its behaviour.
  Size trial_size() const;
  /// Returns whether the model has a fixed size at which one run would noticeably slow down start-up.
  bool is_costly() const;
  /// Returns whether the model generates its result from a small latent: see `has_bottleneck`.
  bool is_generator() const;
  /// Returns whether the model has a mask as an input of its own.
  bool has_mask() const;
  /// Returns whether `Controls::Engaged` changes any input.
  bool has_idle_controls() const;
  /// Returns the device for a trial run: the CPU or, for a costly run, the session's device.
  Device device_for(bool is_costly_run) const;

  const Model& model;
  const ModelSignature& signature;
  const FrameOptions& options;
  GraphIndex index;

 private:
  /// Returns the program that is lowered at the base size, without its constants.
  const Program& outline() const;

  std::optional<Device> device_;
  mutable std::optional<Device> cpu_;
  mutable std::optional<Program> outline_;
};

/// What a trial run feeds to a model's masks and strengths.
enum class Controls : std::uint8_t {
  AsGiven,  ///< Masks are zeros, and numbers are the user's.
  Engaged,  ///< Masks cover the left half, and a number that the user has set to 0 is 1.
};

/// A session for trial runs at one size. Spare channels and recurrent states are zeros, except that an
/// optional fourth channel is 1. An image input other than a mask receives the same image as the main one.
class TrialRunner {
 public:
  /// Compiles the whole model. Its result is resized to the size of the test image, less the model's margin.
  explicit TrialRunner(const TrialContext& context, Controls controls = Controls::AsGiven);
  /// Compiles only the nodes that the NCHW values `layers` depend on, which may accept sizes that the whole
  /// model does not.
  TrialRunner(const TrialContext& context, Size size, std::span<const std::string> layers,
              Controls controls = Controls::AsGiven);

  /// Returns the test image at this runner's size.
  const HostImage& picture() const { return picture_; }
  /// Crops the model's margin from an image, which leaves the part that the result covers.
  HostImage crop_margin(const HostImage& picture) const;

  /// Normalises an image in 0..1, runs it, and returns the result or the layers. If the model takes several
  /// frames, the image is used for all of them, unless it has channels for each frame.
  std::vector<HostImage> run(const HostImage& picture, const Normalization& normalization);

 private:
  const ModelSignature& signature_;
  HostImage picture_;
  Session session_;
};

}  // namespace impasto::detection
