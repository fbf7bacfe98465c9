// The loops that end a step. They decide on the device whether it counts, so the host never waits for one.
#pragma once

#include <cmath>

#include "backends/backend.h"
#include "impasto/trainer.h"

namespace impasto::train {

struct alignas(16) Quad {
  static constexpr int kFloats = 4;
  float at[kFloats];
};

/// What one step leaves for the next.
struct Tally {
  float loss_scale = 1;         ///< First, where the program reads it.
  std::int32_t calm_steps = 0;  ///< Since the scale last changed.
  std::int64_t steps = 0;
  std::int64_t updates = 0;  ///< The steps that did not overflow.
  bool has_failed = false;

  // Of the current step.
  std::int32_t has_overflowed = 0;
  bool counts = false;
  float unscale = 1;
  float first_correction = 1;  ///< Adam's, for moments that start at zero.
  float second_correction = 1;
  Losses losses;
};

struct FindOverflow {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    const Quad& quad = gradients[index];
    if (!std::isfinite(quad.at[0] + quad.at[1] + quad.at[2] + quad.at[3])) tally->has_overflowed = 1;
  }

  const Quad* gradients;
  Tally* tally;
};

/// Of one item.
struct Judge {
  static constexpr int kCalmSteps = 500;
  static constexpr float kLargestScale = 1 << 24;
  static constexpr float kSmallestScale = 1.0F / 256;

  IMPASTO_PORTABLE void operator()(std::int64_t /*index*/) const {
    Tally& now = *tally;
    if (now.has_failed) return;
    ++now.steps;
    now.losses = {*losses[0], *losses[1], *losses[2]};
    const bool can_retreat = scales && now.loss_scale > kSmallestScale;
    now.has_failed =
        !std::isfinite(*losses[0] + *losses[1] + *losses[2]) || (now.has_overflowed != 0 && !can_retreat);
    now.counts = !now.has_failed && now.has_overflowed == 0;
    now.has_overflowed = 0;
    now.unscale = 1 / now.loss_scale;
    if (now.counts) {
      const auto updates = static_cast<double>(++now.updates);
      now.first_correction = static_cast<float>(1 / (1 - std::pow(optimizer.momentum, updates)));
      now.second_correction = static_cast<float>(1 / (1 - std::pow(optimizer.square_momentum, updates)));
    }
    if (scales && (!now.counts || ++now.calm_steps == kCalmSteps)) {
      now.loss_scale = std::min(now.loss_scale * (now.counts ? 2 : 0.5F), float{kLargestScale});
      now.calm_steps = 0;
    }
  }

  const float* losses[3];
  Tally* tally;
  Optimizer optimizer;
  bool scales;
};

struct Descend {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kEpsilon = 1e-8F;
    if (!tally->counts) return;
    const Quad gradient = gradients[index];
    Quad weight = weights[index];
    Quad mean = means[index];
    if (kind == Optimizer::Kind::Sgd) {
      for (int i = 0; i < Quad::kFloats; ++i) {
        mean.at[i] = momentum * mean.at[i] + gradient.at[i] * tally->unscale;
        weight.at[i] -= rate * mean.at[i];
      }
    } else {
      Quad square = squares[index];
      for (int i = 0; i < Quad::kFloats; ++i) {
        const float slope = gradient.at[i] * tally->unscale;
        mean.at[i] += (1 - momentum) * (slope - mean.at[i]);
        square.at[i] += square_share * (slope * slope - square.at[i]);
        weight.at[i] -= rate * tally->first_correction * mean.at[i] /
                        (std::sqrt(square.at[i] * tally->second_correction) + kEpsilon);
      }
      squares[index] = square;
    }
    means[index] = mean;
    weights[index] = weight;
  }

  const Quad* gradients;
  Quad* weights;
  Quad* means;
  Quad* squares;
  const Tally* tally;
  Optimizer::Kind kind;
  float rate;
  float momentum;
  float square_share;  ///< One less the second beta, which a float would round badly.
};

}  // namespace impasto::train
