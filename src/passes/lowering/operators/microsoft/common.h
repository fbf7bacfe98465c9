// Helpers that the families of ONNX Runtime's operators share.
#pragma once

#include <string_view>

#include "graph/operations/movement.h"
#include "passes/lowering/call.h"

namespace impasto::lowering {

/// Views [batch, ..., channel] as [batch, channel, ...]. Layouts are only strides, so nothing moves.
inline Value channels_first(const Value& x, bool is_channels_last = true) {
  require_rank(x, 2);
  return is_channels_last ? move_axis(x, x.rank() - 1, 1) : x;
}

/// Inverts `channels_first`.
inline Value channels_last(const Value& x, bool is_channels_last = true) {
  return is_channels_last ? move_axis(x, 1, x.rank() - 1) : x;
}

/// Adds a fused convolution's residual, if it has one, and applies its activation.
Value finish_fused_conv(const Call& call, Value result, const std::optional<Value>& residual);

constexpr std::string_view kFusedConvAttributes =
    "activation=Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh activation_params "
    "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape pads strides";

}  // namespace impasto::lowering
