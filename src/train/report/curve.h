#pragma once

#include "impasto/trainer.h"

namespace impasto::train {

/// The losses by step, on a logarithmic scale: the loss in blue, the adversarial one in orange, and the
/// critic's in grey.
Tensor draw_curve(std::span<const Losses> losses);

}  // namespace impasto::train
