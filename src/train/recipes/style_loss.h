// The loss of feed-forward style transfer (Johnson et al., 2016), with a term against flicker.
#pragma once

#include "train/recipes/feature_network.h"

namespace impasto::train {

/// A batch holds `photos` crops, and then a second take of each, as the next frame of a video might be: moved
/// by a pixel or two, with new noise.
struct TwoTakes {
  static constexpr std::int64_t kMaxShift = 2;

  /// Cuts a square of `length` out of each of `photos` images, where that photo's second take starts.
  ImageValue shifted(ImageBuilder& builder, const ImageValue& images, std::int64_t length) const;

  std::int64_t photos;
  std::int64_t side;
};

struct StyleWeights {
  double style = 1;
  double colour = 1;
  double steadiness = 1;
};

/// Returns a `TrainerOptions::criterion` for a batch of two takes. Its target is the batch's first takes, in
/// the encoding of the output, with a fourth channel that holds the run's progress. `painting` is 8-bit RGB.
Model make_style_loss(const FeatureNetwork& features, const Tensor& painting, const PixelEncoding& encoding,
                      TwoTakes takes, StyleWeights weights);

}  // namespace impasto::train
