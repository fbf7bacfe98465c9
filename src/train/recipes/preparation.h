#pragma once

#include "frames/image/image_builder.h"
#include "impasto/frames.h"

namespace impasto::train {

/// The numbers in which a model takes or gives pictures.
struct Coding {
  Affine from_levels;
  bool is_bgr = false;
};

/// Writes the graph from a `RawBatch` to a step's input and target. Its planes have the batch as their first
/// axis.
class Preparation {
 public:
  /// `sample` is [row, column, channel].
  explicit Preparation(const Shape& sample);

  GraphWriter& writer() { return writer_; }
  /// In levels.
  const Planes& pixels() const { return pixels_; }
  /// One of each sample's, as [batch, 1, 1, 1].
  std::string number(int index);

  std::string encode(const Planes& levels, const Coding& coding);
  Model finish(const std::string& input, const std::string& target,
               DataType target_type = DataType::Float32) &&;

 private:
  Graph graph_;
  GraphWriter writer_{graph_};
  Planes pixels_;
};

/// A model from pictures to pictures, with the options in its metadata.
struct PictureModel {
  /// Refuses one that is not RGB to RGB, as [batch, channel, row, column].
  PictureModel(const Model& given, const FrameOptions& options);

  Model model;
  Coding input;
  Coding output;
  double scale = 1;
};

}  // namespace impasto::train
