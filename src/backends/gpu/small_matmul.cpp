#include "backends/gpu/small_matmul.h"

#include <array>

namespace impasto {

std::optional<SmallMatMul> SmallMatMul::of(const MatMul& matmul) {
  constexpr std::int64_t kSmall = 16;
  constexpr std::int64_t kMaxK = 256;  // A thread would take too long over more.
  const int last = matmul.output.rank() - 1;
  const std::array sizes{matmul.output.shape[last - 1], matmul.output.shape[last], matmul.left.shape[last]};
  if (sizes[2] > kMaxK || std::ranges::count_if(sizes, [](std::int64_t size) { return size <= kSmall; }) < 2)
    return std::nullopt;
  std::array views{matmul.output, broadcast(sliced(matmul.left, last, 0, 1), matmul.output.shape),
                   broadcast(sliced(matmul.right, last - 1, 0, 1), matmul.output.shape)};
  merge_axes(views);
  SmallMatMul small{views[0], views[1], views[2], matmul.left, transposed(matmul.right)};
  if (small.right.strides.back() == 0) {
    std::swap(small.left, small.right);
    std::swap(small.left_rows, small.right_rows);
  }
  return small;
}

bool SmallMatMul::shares_left() const {
  return output.strides.back() == 1 && right.strides.back() == 1 && left.strides.back() == 0;
}

}  // namespace impasto
