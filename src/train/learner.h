#pragma once

#include <span>

#include "graph/graph.h"
#include "graph/program_builder.h"
#include "impasto/model.h"

namespace impasto::train {

/// A model whose weights are inputs. A filter lies with its channels last, as kernels read it and as its
/// gradient comes.
class Learner {
 public:
  /// For `names`, see `TrainerOptions::weights`. With `wants_scores`, a last softmax is left out.
  Learner(const Model& model, std::vector<std::string> names, bool wants_scores);

  const Model& model() const { return model_; }
  const std::vector<TensorInfo>& weights() const { return weights_; }

  /// Adds an input for each of the weights.
  std::vector<Value> add_weights(ProgramBuilder& builder) const;
  /// The first output.
  Value apply(const Value& input, std::span<const Value> weights) const;

 private:
  Model model_;
  Graph graph_;
  std::vector<TensorInfo> weights_;
};

/// Copy float32 weights from a model's order to that of `Learner::add_weights`, and back.
void store(const Tensor& weights, float* to);
Tensor recover(const float* from, const Shape& shape);

}  // namespace impasto::train
