// The `ParallelFor` bodies that end a training step: the overflow check, dynamic loss scaling as in PyTorch's
// GradScaler, and the optimisers' updates. The device decides whether to skip an update, so the host never
// has to synchronise.
#pragma once

#include <cmath>

#include "backends/backend.h"
#include "impasto/trainer.h"

namespace impasto::train {

struct alignas(16) Float4 {
  static constexpr int kFloats = 4;
  float at[kFloats];
};

/// The state of the loss scaler and the step counters, which stay on the device between steps.
struct StepState {
  /// The training program reads the loss scale at offset 0, so this field must come first.
  float loss_scale = 1;
  std::int32_t growth_tracker = 0;  ///< The number of steps since the loss scale last changed.
  std::int64_t steps = 0;
  std::int64_t updates = 0;  ///< The number of steps that updated the weights, which excludes overflows.
  bool has_failed = false;

  // The remaining fields describe the current step.
  std::int32_t found_inf = 0;
  bool applies_update = false;
  float inv_scale = 1;
  float bias_correction1 = 1;  ///< The factor of Adam's bias correction, 1 / (1 - beta1^updates).
  float bias_correction2 = 1;  ///< The factor 1 / (1 - beta2^updates).
  Losses losses;
};

/// Sets `found_inf` if a gradient is NaN or infinite. Each work item checks four gradients.
struct FindOverflow {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    const Float4& group = gradients[index];
    if (!std::isfinite(group.at[0] + group.at[1] + group.at[2] + group.at[3])) state->found_inf = 1;
  }

  const Float4* gradients;
  StepState* state;
};

/// Decides whether the step updates the weights, and adjusts the loss scale: an overflow halves it, and
/// `kGrowthInterval` steps without one double it. It runs as a single work item.
struct UpdateLossScale {
  static constexpr int kGrowthInterval = 500;
  static constexpr float kMaxScale = 1 << 24;
  static constexpr float kMinScale = 1.0F / 256;

  IMPASTO_PORTABLE void operator()(std::int64_t /*index*/) const {
    StepState& now = *state;
    if (now.has_failed) return;
    ++now.steps;
    now.losses = {*losses[0], *losses[1], *losses[2]};
    const bool can_back_off = scales_loss && now.loss_scale > kMinScale;
    now.has_failed =
        !std::isfinite(*losses[0] + *losses[1] + *losses[2]) || (now.found_inf != 0 && !can_back_off);
    now.applies_update = !now.has_failed && now.found_inf == 0;
    now.found_inf = 0;
    now.inv_scale = 1 / now.loss_scale;
    if (now.applies_update) {
      const auto updates = static_cast<double>(++now.updates);
      now.bias_correction1 = static_cast<float>(1 / (1 - std::pow(optimizer.momentum, updates)));
      now.bias_correction2 = static_cast<float>(1 / (1 - std::pow(optimizer.square_momentum, updates)));
    }
    if (scales_loss && (!now.applies_update || ++now.growth_tracker == kGrowthInterval)) {
      now.loss_scale = std::min(now.loss_scale * (now.applies_update ? 2 : 0.5F), float{kMaxScale});
      now.growth_tracker = 0;
    }
  }

  const float* losses[3];
  StepState* state;
  Optimizer optimizer;
  bool scales_loss;
};

/// Unscales the gradients and applies SGD with momentum, or Adam. Each work item updates four weights.
struct OptimizerStep {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kEpsilon = 1e-8F;
    if (!state->applies_update) return;
    const Float4 gradient = gradients[index];
    Float4 weight = weights[index];
    Float4 m = first_moments[index];
    if (kind == Optimizer::Kind::Sgd) {
      for (int i = 0; i < Float4::kFloats; ++i) {
        m.at[i] = momentum * m.at[i] + gradient.at[i] * state->inv_scale;
        weight.at[i] -= learning_rate * m.at[i];
      }
    } else {
      Float4 v = second_moments[index];
      for (int i = 0; i < Float4::kFloats; ++i) {
        const float g = gradient.at[i] * state->inv_scale;
        m.at[i] += (1 - momentum) * (g - m.at[i]);
        v.at[i] += one_minus_beta2 * (g * g - v.at[i]);
        weight.at[i] -= learning_rate * state->bias_correction1 * m.at[i] /
                        (std::sqrt(v.at[i] * state->bias_correction2) + kEpsilon);
      }
      second_moments[index] = v;
    }
    first_moments[index] = m;
    weights[index] = weight;
  }

  const Float4* gradients;
  Float4* weights;
  Float4* first_moments;
  Float4* second_moments;
  const StepState* state;
  Optimizer::Kind kind;
  float learning_rate;
  float momentum;
  float one_minus_beta2;  ///< The host computes this in double, since 1 - beta2 loses precision in float.
};

/// Updates Muon's momentum, and writes the look-ahead direction that is to be orthogonalised.
struct NesterovMomentum {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    if (!state->applies_update) return;
    for (int i = 0; i < Float4::kFloats; ++i) {
      const float g = gradients[index].at[i] * state->inv_scale;
      float& m = first_moments[index].at[i];
      m += (1 - momentum) * (g - m);
      directions[index].at[i] = g + momentum * (m - g);
    }
  }

  const Float4* gradients;
  Float4* first_moments;
  Float4* directions;
  const StepState* state;
  float momentum;
};

/// Moves the weights against Muon's orthogonalised directions.
struct ApplyUpdates {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    if (!state->applies_update) return;
    for (int i = 0; i < Float4::kFloats; ++i) weights[index].at[i] -= learning_rate * updates[index].at[i];
  }

  const Float4* updates;
  Float4* weights;
  const StepState* state;
  float learning_rate;
};

}  // namespace impasto::train
