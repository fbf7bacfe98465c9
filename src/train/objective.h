// The program of one training step: the models, their losses, and the gradients.
#pragma once

#include "graph/program.h"
#include "impasto/trainer.h"
#include "train/learner.h"

namespace impasto::train {

struct Objective {
  Objective(const Model& given, const TrainerOptions& options);

  /// Its inputs are the weights of the model and then of the critic, the batch, the target, and the factor on
  /// all gradients. Its outputs are the gradients, and the three `Losses`.
  Program program(const TensorInfo& batch, const TensorInfo& target, int planar_channel_limit) const;

  Learner model;
  std::optional<Learner> critic;
  Loss loss;
  double loss_weight;
};

}  // namespace impasto::train
