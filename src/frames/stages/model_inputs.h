#pragma once

#include <span>
#include <vector>

#include "frames/stages/stages.h"

namespace impasto {

/// Preprocesses frames, and the user's other images and numbers, into the inputs of a model.
class ModelInputs {
 public:
  /// Normalises the frames for the model, and pads or resizes them according to its `FitStrategy`.
  ModelInputs(FrameGraph& graph, const ModelUse& use, std::span<const ColourAlpha> frames);

  /// Returns the images that blended tiling splits: one per frame, followed by those of the extra inputs.
  const std::vector<ImageValue>& pictures() const { return pictures_; }
  /// Returns the model's inputs by name, except for its states. `pictures` is `pictures()`, or one tile of
  /// each.
  NamedValues bind(std::span<const ImageValue> pictures) const;

 private:
  ImageValue encoded_colours(const ImageValue& colour, std::int64_t colours);
  ImageValue encoded_frame(const ImageValue& colour);
  ImageValue encoded_alpha(const std::optional<ImageValue>& alpha, Size size);
  ImageValue encoded_picture(const std::string& key, const Tensor& picture, std::int64_t channels,
                             bool is_mask, DataType type);
  std::vector<ImageValue> read_spare_channels(Size size);
  void read_extra(const ExtraInput& extra, Size size);
  ImageValue fitted(const ImageValue& image);

  FrameGraph& graph_;
  const ModelUse& use_;
  std::vector<ImageValue> pictures_;
  std::vector<ImagePort> extra_ports_;  ///< The ports of the images that follow the frames in `pictures_`.
  NamedValues untiled_inputs_;          ///< The inputs that are the same for every tile.
};

}  // namespace impasto
