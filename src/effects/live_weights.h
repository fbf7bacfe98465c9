// Weights that change while a plan lives. Convolutions mix theirs as they are packed
// (runtime/weight_interpolation.h). All others, such as those of norms, are few: they are mixed on the host,
// and become parts of one input.
#pragma once

#include "frames/stages/stage.h"
#include "impasto/model.h"

namespace impasto::effects {

class LiveWeights {
 public:
  LiveWeights(const Model& model, const std::optional<Model>& blend, bool has_styles);

  /// Gives the stage that replaces the constants of the next model. `input` holds what `mixed` gives.
  Stage stage(const DeviceTensor& input) const;
  /// Float32, and empty if nothing is mixed on the host.
  Tensor mixed(double share) const;
  /// Of the model's own side.
  void set_style(const NamedTensors& parameters);

 private:
  struct Part {
    Tensor own;
    Tensor other;
    DataType type = DataType::Float32;  ///< In the model.
    std::int64_t offset = 0;
    bool is_style = false;
  };

  std::map<std::string, Part, std::less<>> parts_;
  std::int64_t count_ = 0;
  NamedTensors packed_;  ///< The other model's, where they differ.
};

}  // namespace impasto::effects
