// Batches of matrices as kernel arguments, for both kinds of attention. All offsets fit 32 bits.
#pragma once

#include "backends/cuda/device/views.h"

namespace impasto::cuda {

constexpr int kMaxBatchAxes = 4;  ///< The limit applies after axes have been merged.

/// Locates one element for each matrix of a batch.
struct BatchRef {
  std::byte* data = nullptr;  ///< It is null if there is no such view.
  DataType type = DataType::Float32;
  int strides[kMaxBatchAxes]{};
};

struct MatricesRef : BatchRef {
  int row_stride = 0;
  int column_stride = 0;
  int rows = 0;
  int columns = 0;
  int run = 1;  ///< Each row consists of aligned runs of this many elements: 8, 2 or 1.
};

struct TokensRef : MatricesRef {
  BatchRef indices;
};

/// The batch axes that several views share. `inner` counts the axes of a view that follow them.
class MatrixBatch {
 public:
  struct Member {
    View view;
    int inner;
  };

  MatrixBatch(std::initializer_list<const Tokens*> tokens, std::vector<Member> others);

  bool fits_kernels() const { return fits_; }
  int count() const { return static_cast<int>(element_count(shape_)); }
  /// Returns the batch's shape, which has `kMaxBatchAxes` extents.
  const Shape& shape() const { return shape_; }

  BatchRef first_elements(const Dispatch& dispatch, const View& member) const;
  MatricesRef matrices(const Dispatch& dispatch, const View& member) const;
  TokensRef tokens(const Dispatch& dispatch, const Tokens& member) const;

 private:
  std::vector<Member> members_;
  std::vector<View> merged_;  ///< The batch axes of each member.
  Shape shape_;
  bool fits_ = true;
};

/// The divisors that turn a matrix's index into its position in the batch.
struct BatchSpace {
  BatchSpace() = default;
  explicit BatchSpace(const MatrixBatch& batch) : count(batch.count()) {
    for (int axis = 0; axis < kMaxBatchAxes; ++axis) extents[axis] = SmallDivisor(batch.shape()[axis]);
  }

  int count = 0;
  SmallDivisor extents[kMaxBatchAxes];
};

}  // namespace impasto::cuda
