// Checks gradients against central finite differences of the loss.
#pragma once

#include <cmath>
#include <functional>

#include "base/rng.h"
#include "impasto/trainer.h"
#include "runtime/devices.h"

namespace impasto {

/// Returns evenly spaced values in shuffled order. A small perturbation then crosses no tie and, in a
/// symmetric range, not zero.
inline Tensor spread(const Shape& shape, double low = -1, double high = 1, std::uint64_t seed = 1) {
  Tensor tensor(DataType::Float32, shape);
  const std::span values = tensor.values<float>();
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(
        std::lerp(low, high, (static_cast<double>(i) + 0.3) / static_cast<double>(values.size())));
  Rng(seed).shuffle(values);
  return tensor;
}

/// Checks the gradient of one weight tensor, at a sample of its elements.
inline void expect_finite_differences(const Model& model, const std::string& name, const Tensor& gradient,
                                      const std::function<double(const Model&)>& loss_of) {
  constexpr std::int64_t kProbes = 24;
  constexpr float kEpsilon = 1e-3F;
  double largest = 0;
  for (const float slope : gradient.values<float>()) largest = std::max<double>(largest, std::abs(slope));
  const double noise = 2e-7 * loss_of(model) / kEpsilon;
  Rng rng(2);
  for (std::int64_t probe = 0; probe < std::min(kProbes, gradient.count()); ++probe) {
    const std::int64_t index = gradient.count() > kProbes ? rng.uniform_index(gradient.count()) : probe;
    const auto loss_at = [&](float delta) {
      Tensor weights = model.weight(name);
      weights.values<float>()[index] += delta;
      return loss_of(model.with_weights({{name, weights}}));
    };
    EXPECT_NEAR(gradient.values<float>()[index], (loss_at(kEpsilon) - loss_at(-kEpsilon)) / (2 * kEpsilon),
                0.01 * largest + noise)
        << name << "[" << index << "]";
  }
  EXPECT_GT(largest, 5 * noise) << name << " hardly matters, so this shows nothing";
}

/// Checks the trainer's gradients of the squared loss. The finite differences come from plain inference on
/// the reference back end.
inline void expect_gradients(const Model& model, const Tensor& input, const Queue& queue,
                             std::vector<std::string> weights = {}) {
  const auto run = [&](const Model& some) {
    return Session(some, Device("reference")).run({{model.info().inputs[0].name, input}})[0];
  };
  // The target is near the output, where the loss is small and has less rounding error.
  Tensor target = run(model);
  const Tensor offsets = spread(target.shape(), -0.2, 0.4, 99);
  std::ranges::transform(target.values<float>(), offsets.values<float>(), target.values<float>().begin(),
                         std::plus{});
  const auto loss_of = [&](const Model& some) {
    const Tensor output = run(some);
    double sum = 0;
    for (std::int64_t i = 0; i < output.count(); ++i)
      sum += std::pow(double{output.values<float>()[i]} - target.values<float>()[i], 2);
    return sum / static_cast<double>(output.count());
  };
  Trainer trainer(model, queue, {.weights = std::move(weights), .precision = Precision::Fp32});
  trainer.step(input, target);
  for (const auto& [name, gradient] : trainer.gradients())
    expect_finite_differences(model, name, gradient, loss_of);
  EXPECT_NEAR(trainer.losses()[0].loss, loss_of(model), 1e-4);
}

}  // namespace impasto
