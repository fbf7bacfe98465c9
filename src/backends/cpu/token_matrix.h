#pragma once

#include <numeric>

#include "backends/backend.h"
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

/// Finds one matrix in views that have the same batch axes.
class BatchPosition {
 public:
  BatchPosition(const Dispatch& dispatch, const Shape& batch, Index matrix)
      : dispatch_(dispatch), rank_(std::ssize(batch)) {
    for (Index axis = rank_ - 1; axis >= 0; --axis) {
      position_[axis] = matrix % batch[axis];
      matrix /= batch[axis];
    }
  }

  template <class T>
  const T* elements(const View& view) const {
    return reinterpret_cast<const T*>(dispatch_.address(view)) + offset_in(view);
  }

  /// Returns the element of a view that has only the batch axes.
  template <class T>
  T scalar(const View& view) const {
    return load_element<T>(dispatch_.address(view), view.type, offset_in(view));
  }

  Box matrix(const View& view) const {
    const Box first{dispatch_.address(view), view.type, {0, view.strides[rank_], view.strides[rank_ + 1]}};
    return first.shifted(offset_in(view));
  }

  TokenMatrix tokens(const Tokens& view) const {
    return {matrix(view), view.indices ? elements<std::int32_t>(*view.indices) : nullptr};
  }

 private:
  Index offset_in(const View& view) const {
    return std::inner_product(position_.begin(), position_.begin() + rank_, view.strides.begin(), Index{0});
  }

  const Dispatch& dispatch_;
  Index rank_;
  std::array<Index, kMaxRank> position_{};
};

/// Whether `TokenMatrix` can address all of these operands, which needs contiguous indices.
bool has_contiguous_indices(std::initializer_list<const Tokens*> operands);

}  // namespace impasto::cpu
