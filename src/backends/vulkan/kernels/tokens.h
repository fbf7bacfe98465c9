#pragma once

#include "backends/vulkan/kernels/operands.h"

namespace impasto::vulkan {

/// The views of an attention, with their batch axes merged.
class TokenBatch {
 public:
  /// `tokens` are the queries, the keys, the values and the result. The `others` are matrices, or have only
  /// the batch's axes.
  TokenBatch(const std::array<Tokens, 4>& tokens, const std::vector<View>& others);

  const Shape& shape() const { return batches_[0].shape; }
  /// Returns the constants of tokens.glsl, and the access code of each kind of token.
  Constants constants(Arithmetic arithmetic) const;

  /// Sets the batch and the tokens of a parameter block.
  template <class Block>
  void bind(Block& block, const Dispatch& dispatch) const {
    block.batch = index_space(shape());
    std::size_t index = other_count_;
    const std::array bound{&block.queries, &block.keys, &block.values, &block.result};
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      bound[i]->values = matrices_of(index++, dispatch);
      if (tokens_[i].indices) bound[i]->indices = matrices_of(index++, dispatch);
    }
  }
  /// Returns one of the `others`.
  shader::Matrices matrices_of(std::size_t index, const Dispatch& dispatch) const {
    return matrices(dispatch, views_[index], batches_[index]);
  }

 private:
  std::array<Tokens, 4> tokens_;
  std::size_t other_count_;
  std::vector<View> views_;  ///< The others, and then each kind of token followed by any indices.
  std::vector<View> batches_;
};

}  // namespace impasto::vulkan
