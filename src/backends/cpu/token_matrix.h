#pragma once

#include "backends/cpu/box.h"

namespace impasto::cpu {

/// One matrix [token, channel] of an attention's operand, of any type and strides. With indices, it gathers
/// or scatters its tokens, as `Tokens` describes.
struct TokenMatrix {
  /// Returns the part that starts at a token and a channel.
  TokenMatrix from(Index token, Index channel = 0) const {
    if (indices == nullptr) return {rows.from(0, token, channel)};
    return {rows.from(0, 0, channel), indices + token};
  }

  void read(const Microkernels& simd, Rows<float> to, Index tokens, Index channels) const;
  void write(const Microkernels& simd, Rows<float> from, Index tokens, Index channels) const;

  Box rows;
  const std::int32_t* indices = nullptr;  ///< The row of each token, or null if the tokens are the rows.
};

}  // namespace impasto::cpu
