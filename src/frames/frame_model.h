#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frames/placement.h"

namespace impasto {

/// A new value for one of the `LiveParameters`.
struct ParameterChange {
  std::string key;
  Tensor value;
  bool changes_graph = false;  ///< Whether the nodes that read it differ from those for the old value.
};

/// A model with its options, and with all that has been found out about how it treats frames.
class FrameModel {
 public:
  /// Refuses options that do not suit the model, and a model that lacks an input. Trial runs may use
  /// `device`.
  FrameModel(Model model, FrameOptions options, const Device& device);
  FrameModel(const FrameModel&) = delete;
  FrameModel& operator=(const FrameModel&) = delete;

  const Model& model() const { return model_; }
  /// The user's options, completed from the model's metadata.
  const FrameOptions& options() const { return options_; }
  const ModelSignature& signature() const { return signature_; }
  Placer& placer() { return placer_; }

  /// Whether the result depends on earlier frames.
  bool has_state() const;
  /// See `FrameSession::result_for`. Without `sees_frame`, an effect feeds the model something else.
  Texture result_for(const Texture& frame, bool sees_frame);

  // These check a new value, and give the parameters that it changes. The `set_` twins then store it.
  std::vector<ParameterChange> changes_for_input(const std::string& name, const Tensor& value);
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
  Placer placer_{trials_};
  // These two take a trial run or a lowering, so they are found when they are first needed.
  std::optional<bool> adds_colour_;
  std::optional<std::vector<int>> shape_inputs_;
};

/// Refuses a negative saturation or contrast, and any adjustment that is not finite.
void check_adjustments(double saturation, double hue, double contrast);

}  // namespace impasto
