#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frames/fit_strategy.h"

namespace impasto {

/// A new value for one of the `LiveParameters`.
struct ParameterChange {
  std::string key;
  Tensor value;
  bool changes_graph = false;  ///< Whether the new value needs different graph nodes than the old one.
};

/// A model with its options, and with everything that has been detected about how it processes frames.
class FrameModel {
 public:
  /// Throws if the options are invalid for the model, or if a required input is not set. Trial runs may use
  /// `device`.
  FrameModel(Model model, FrameOptions options, const Device& device);
  FrameModel(const FrameModel&) = delete;
  FrameModel& operator=(const FrameModel&) = delete;

  const Model& model() const { return model_; }
  /// Returns the user's options, completed from the model's metadata.
  const FrameOptions& options() const { return options_; }
  const ModelSignature& signature() const { return signature_; }
  FitSelector& fit_selector() { return fit_selector_; }

  /// Returns whether the result depends on earlier frames.
  bool has_state() const;
  /// Returns the format and size of the model's own result. `sees_frame` is false if an effect replaces the
  /// model's input.
  Texture result_for(const Texture& frame, bool sees_frame);

  // The first function of each pair validates a new value and returns the parameters that it changes. The
  // second then stores the value.
  ParameterChange change_for_input(const std::string& name, const Tensor& value);
  void set_input(const std::string& name, const Tensor& value);
  std::vector<ParameterChange> changes_for_channel(std::int64_t channel, const Tensor& value) const;
  void set_channel(std::int64_t channel, const Tensor& value) { options_.channels[channel] = value; }

 private:
  bool stays_grey(const PixelFormat& frame);
  ExtraInput& extra_named(const std::string& name);
  ExtraInput extra_with(const std::string& name, const Tensor& value) const;
  bool decides_shapes(const std::string& input);

  Model model_;
  FrameOptions options_;
  ModelSignature signature_;
  detection::TrialContext trials_;
  FitSelector fit_selector_{trials_};
  // These two need a trial run or a lowering, so they are computed on first use.
  std::optional<bool> adds_colour_;
  std::optional<std::vector<int>> shape_inputs_;
};

/// Throws if the saturation or the contrast is negative, or if any adjustment is not finite.
void check_adjustments(double saturation, double hue, double contrast);

}  // namespace impasto
