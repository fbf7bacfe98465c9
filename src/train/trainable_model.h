#pragma once

#include <span>

#include "graph/graph.h"
#include "graph/program_builder.h"
#include "impasto/model.h"

namespace impasto::train {

/// A model whose trainable weights have become inputs of its graph. Convolution weights are stored
/// channels-last (OHWI), which is how the kernels read them and how their gradients are produced.
class TrainableModel {
 public:
  /// `names` is as `TrainerOptions::weights`. With `wants_logits`, a final softmax is dropped.
  TrainableModel(const Model& model, std::vector<std::string> names, bool wants_logits);

  const Model& model() const { return model_; }
  const std::vector<TensorInfo>& weights() const { return weights_; }

  /// Adds a program input for each weight.
  std::vector<Value> add_weights(ProgramBuilder& builder) const;
  /// Lowers the forward pass, and returns the model's first output as float32.
  Value apply(const Value& input, std::span<const Value> weights) const;

 private:
  Model model_;
  Graph graph_;
  std::vector<TensorInfo> weights_;
};

/// These two copy float32 weights from the model's layout to that of `TrainableModel::add_weights`, and back.
void to_channels_last(const Tensor& weights, float* to);
Tensor from_channels_last(const float* from, const Shape& shape);

}  // namespace impasto::train
