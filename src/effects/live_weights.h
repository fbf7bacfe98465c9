// Weights that change without a new plan. Convolution weights are interpolated as they are packed
// (runtime/weight_interpolation.h). The few others, such as those of norms, are interpolated on the host and
// become slices of one graph input.
#pragma once

#include "frames/stages/stage.h"
#include "impasto/model.h"

namespace impasto::effects {

class LiveWeights {
 public:
  LiveWeights(const Model& model, const std::optional<Model>& blend, bool has_styles);

  /// Returns the stage that overrides the weights of the next model. `input` must hold the result of `mixed`.
  Stage stage(const DeviceTensor& input) const;
  /// Returns the weights that are interpolated on the host, as one float32 tensor. It is empty if there are
  /// none.
  Tensor mixed(double mix) const;
  /// Replaces norm parameters of the first model, which a `mix` of 0 selects.
  void set_style(const NamedTensors& parameters);

 private:
  struct HostWeight {
    Tensor own;
    Tensor other;
    DataType type = DataType::Float32;  ///< The weight's element type in the model.
    std::int64_t offset = 0;
    bool is_style = false;
  };

  std::map<std::string, HostWeight, std::less<>> host_weights_;
  std::int64_t count_ = 0;
  /// The second model's convolution weights, where they differ from the first model's.
  NamedTensors packed_;
};

}  // namespace impasto::effects
