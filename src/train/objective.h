// Builds the program of one training step: the forward passes, the losses and the backward passes.
#pragma once

#include "graph/program.h"
#include "impasto/trainer.h"
#include "train/trainable_model.h"

namespace impasto::train {

struct Objective {
  Objective(const Model& given, const TrainerOptions& options);

  /// The program's inputs are the model's weights, the critic's weights, the batch, the target and the loss
  /// scale. Its outputs are the scaled gradients and then the three `Losses`.
  Program program(const TensorInfo& batch, const TensorInfo& target, int planar_channel_limit) const;

  TrainableModel model;
  std::optional<TrainableModel> critic;
  std::optional<Model> criterion;
  Loss loss;
  double loss_weight;
};

}  // namespace impasto::train
