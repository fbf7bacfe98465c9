#include "backends/vulkan/kernels/tokens.h"

#include <algorithm>

#include "backends/vulkan/kernels/block_shape.h"

namespace impasto::vulkan {

TokenBatch::TokenBatch(const std::array<Tokens, 4>& tokens, const std::vector<View>& others)
    : tokens_(tokens), other_count_(others.size()), views_(others) {
  for (const Tokens& each : tokens) {
    views_.push_back(each);
    if (each.indices) views_.push_back(*each.indices);
  }
  // `leading_axes` needs two axes after the batch in every view.
  for (View& view : views_) {
    view.shape.resize(tokens[0].rank(), 1);
    view.strides.resize(tokens[0].rank());
  }
  batches_ = leading_axes(views_, 2);
}

Constants TokenBatch::constants(Arithmetic arithmetic) const {
  const auto has_whole_vectors = [&](const View& tokens) {
    const int elements = vector_elements(arithmetic);
    return tokens.type == operand_type(arithmetic) && tokens.shape.back() % elements == 0 &&
           row_alignment(tokens, tokens.rank() - 1) >= elements;
  };
  const auto access = [&](int index) { return access_along(tokens_[index], tokens_[index].rank() - 1); };
  return {rank_constant(shape().size()),
          {"kHasIndices",
           std::ranges::any_of(tokens_, [](const Tokens& each) { return each.indices.has_value(); })},
          {"kHasWholeVectors", std::ranges::all_of(tokens_, has_whole_vectors)},
          {"kQueryAccess", access(0)},
          {"kKeyAccess", access(1)},
          {"kValueAccess", access(2)},
          {"kResultAccess", access(3)}};
}

}  // namespace impasto::vulkan
