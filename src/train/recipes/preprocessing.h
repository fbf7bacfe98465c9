#pragma once

#include "frames/image/image_builder.h"
#include "impasto/frames.h"

namespace impasto::train {

/// How a model encodes pixels: an affine map from 0..255 to its value range, and the channel order.
struct PixelEncoding {
  Affine normalization;
  bool is_bgr = false;
};

/// These two convert RGB in 0..255 to a model's values, and back.
GraphValue encode(ImageBuilder& builder, const ImageValue& image, const PixelEncoding& encoding);
ImageValue decode(ImageBuilder& builder, const ImageValue& image, const PixelEncoding& encoding);

/// Builds the graph that turns a `RawBatch` into a step's input and target. Its images are NCHW.
class PreprocessingGraph {
 public:
  /// `sample` is the shape of one sample, in HWC order.
  explicit PreprocessingGraph(const Shape& sample);

  ImageBuilder& builder() { return builder_; }
  /// Returns the batch's pixels as floats in 0..255.
  const ImageValue& pixels() const { return pixels_; }
  /// Returns scalar `index` of each sample, as [batch, 1, 1, 1].
  GraphValue scalar(int index);

  GraphValue encode(const ImageValue& image, const PixelEncoding& encoding) {
    return train::encode(builder_, image, encoding);
  }
  Model finish(const GraphValue& input, const GraphValue& target) &&;

 private:
  ImageBuilder builder_;
  GraphValue scalars_;
  ImageValue pixels_;
};

/// An image-to-image model, with its frame options recorded in its metadata.
struct PictureModel {
  /// Throws unless the model maps RGB to RGB, as floats in NCHW order.
  PictureModel(const Model& given, const FrameOptions& options);

  Model model;
  PixelEncoding input;
  PixelEncoding output;
  double scale = 1;
};

}  // namespace impasto::train
