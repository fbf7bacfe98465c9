#pragma once

#include <span>
#include <vector>

#include "frames/stages/stages.h"

namespace impasto {

/// Converts frames, and the user's other pictures and numbers, into the inputs of a model.
class ModelInputs {
 public:
  /// Encodes the frames in the model's value range, and pads or resizes them as its placement says.
  ModelInputs(FrameGraph& graph, const ModelUse& use, std::span<const ColourAlpha> frames);

  /// The pictures that blended tiles cut up: one for each frame, and then those of other inputs.
  const std::vector<ImageValue>& pictures() const { return pictures_; }
  /// Gives the model's inputs but for its states, by name. It takes those pictures, or a tile of each.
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
  std::vector<Port> extra_ports_;  ///< The ports of the pictures that follow the frames.
  NamedValues whole_inputs_;       ///< The inputs that are the same for every tile.
};

}  // namespace impasto
