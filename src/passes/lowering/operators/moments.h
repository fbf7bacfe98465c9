#pragma once

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"

namespace impasto::lowering {

/// The mean and the variance of each channel, both as [batch, channel].
struct Moments {
  Value mean;
  Value variance;
};

/// Recovers the moments from the scale and the shift of an instance norm. Those take one pass over the image,
/// or none after a convolution.
inline Moments channel_moments(const Value& image) {
  constexpr float kEpsilon = 1e-12F;  // It keeps the scale of a constant channel finite.
  const auto row = [&](double number) {
    return filled(*image.builder, DataType::Float32, {image.shape[Channel]}, number);
  };
  const auto [scale, shift] = instance_norm_stats(image, row(1), row(0), kEpsilon);
  return {map(Op::Neg, shift / scale), map(Op::Max, 1 / (scale * scale) - kEpsilon, 0)};
}

}  // namespace impasto::lowering
