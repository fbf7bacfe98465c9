#pragma once

#include "impasto/trainer.h"

namespace impasto::train {

/// Plots the losses against the step, on a logarithmic scale: the main loss in blue, the adversarial loss in
/// orange, and the critic's in grey.
Tensor draw_loss_curve(std::span<const Losses> losses);

}  // namespace impasto::train
