#pragma once

#include "backends/vulkan/kernels/operands.h"

namespace impasto::vulkan {

/// The rows along the last axis of a source and of a result.
class RowViews {
 public:
  RowViews(const View& source, const View& result)
      : source_(source), result_(result), starts_(leading_axes({source, result}, 1)) {}

  std::int64_t count() const { return starts_[0].count(); }
  std::int64_t length() const { return source_.shape.back(); }
  Specialization::Constant rank() const { return rank_constant(starts_[0].shape.size()); }

  shader::Rows bind(const Dispatch& dispatch) const {
    return {.space = index_space(starts_[0].shape),
            .result = strided(dispatch, starts_[1]),
            .source = strided(dispatch, starts_[0]),
            .rows = narrow(count()),
            .row_length = narrow(length()),
            .result_stride = narrow(result_.strides.back()),
            .source_stride = narrow(source_.strides.back())};
  }

 private:
  View source_;
  View result_;
  std::vector<View> starts_;
};

}  // namespace impasto::vulkan
