#pragma once

#include "train/recipes/preprocessing.h"

namespace impasto::train {

/// The early layers of a classifier such as VGG or ResNet, whose activations a perceptual loss compares.
///
/// Its feature maps are the last activation at each of the first four resolutions, which in VGG-16 are
/// relu1_2, relu2_2, relu3_3 and relu4_3. Its input has ImageNet's normalisation, unless its metadata gives
/// another.
class FeatureNetwork {
 public:
  explicit FeatureNetwork(const std::filesystem::path& file);

  std::size_t size() const { return taps_.size(); }
  /// Returns the first `count` feature maps, in NCHW order, of a batch of RGB images in 0..255.
  std::vector<GraphValue> apply(ImageBuilder& builder, const ImageValue& images, std::size_t count) const;

 private:
  struct Tap {
    std::string name;
    std::size_t node_count;  ///< The number of the graph's first nodes that compute it.
  };

  void find_taps();

  Graph graph_;
  PixelEncoding encoding_;
  bool is_channels_last_ = false;
  std::vector<Tap> taps_;
};

}  // namespace impasto::train
