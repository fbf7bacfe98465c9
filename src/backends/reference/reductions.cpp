// The primitives that read whole axes: reductions, top-k, norms, softmax and matrix multiplication.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/kernels.h"
#include "backends/reference/rows.h"

namespace impasto::reference {
namespace {

Op combining_op(Reduce::Kind kind) {
  switch (kind) {
    case Reduce::Kind::Product: return Op::Mul;
    case Reduce::Kind::Min: return Op::Min;
    case Reduce::Kind::Max: return Op::Max;
    default: return Op::Add;
  }
}

template <class T>
void reduce_as(const Reduce& reduce, Memory memory) {
  const Array output(reduce.output, memory);
  const Op op = combining_op(reduce.kind);
  View group = reduce.input;  // This view covers the inputs of one output.
  for (int axis = 0; axis < group.rank(); ++axis) {
    if (output.extent(axis) != 1) group.shape[axis] = 1;
  }
  const Array input(reduce.input, memory);
  const Array members(group, memory);
  for_each_index(reduce.output.shape, [&](const Index& index) {
    group.offset = input.offset(index);
    std::optional<T> total;
    for_each_index(group.shape, [&](const Index& member) {
      const T value = members.get<T>(member);
      total = total ? apply_op(op, *total, value) : value;
    });
    output.set(index, reduce.kind == Reduce::Kind::Mean ? *total / static_cast<T>(group.count()) : *total);
  });
}

/// Fills each row along the last axis with the first elements of `make_row(index of the row's start)`.
template <class MakeRow>
void for_each_row(const View& view, Memory memory, const MakeRow& make_row) {
  const Array output(view, memory);
  for_each_index(sliced(view, view.rank() - 1, 0, 1).shape, [&](Index index) {
    const auto row = make_row(index);
    for (; index.back() < view.shape.back(); ++index.back()) output.set(index, row[index.back()]);
  });
}

}  // namespace

void run(const Reduce& reduce, Memory memory) {
  with_wide_type(reduce.input.type, [&]<class T>(T) { reduce_as<T>(reduce, memory); });
}

void run(const TopK& top, Memory memory) {
  with_wide_type(top.input.type, [&]<class T>(T) {
    const auto is_less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    for_each_row(top.output, memory, [&](const Index& start) {
      const std::vector<T> row = read_row<T>(top.input, start, memory);
      std::vector<std::int64_t> order(row.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
        return top.largest ? is_less(row[b], row[a]) : is_less(row[a], row[b]);
      });
      return order;
    });
  });
}

void run(const InstanceNormStats& norm, Memory memory) {
  const Array input(norm.input, memory);
  const Shape map{input.extent(Row), input.extent(Column), norm.factors.group_size};
  const NormScaleShift& factors = norm.factors;
  for_each_index({input.extent(Batch), input.extent(Channel)}, [&](const Index& plane) {
    const std::int64_t first = plane[1] - plane[1] % factors.group_size;
    const auto mean_of = [&](const auto& function) {
      double sum = 0;
      for_each_index(map, [&](const Index& pixel) {
        sum += function(input.get({plane[0], pixel[0], pixel[1], first + pixel[2]}));
      });
      return sum / static_cast<double>(element_count(map));
    };
    const double mean = mean_of([](double x) { return x; });
    const double variance = mean_of([&](double x) { return (x - mean) * (x - mean); });
    const double scale = Array(factors.gamma, memory).get({plane[1]}) / std::sqrt(variance + factors.epsilon);
    Array(factors.scale, memory).set(plane, scale);
    Array(factors.shift, memory).set(plane, Array(factors.beta, memory).get({plane[1]}) - mean * scale);
  });
}

void run(const LayerNorm& norm, Memory memory) {
  for_each_row(norm.output, memory, [&](const Index& start) {
    return normalized(read_row(norm.input, start, memory), norm.parameters(), memory);
  });
}

void run(const Softmax& softmax, Memory memory) {
  for_each_row(softmax.output, memory,
               [&](const Index& start) { return softmax_of(read_row(softmax.input, start, memory)); });
}

void run(const MatMul& matmul, Memory memory) {
  const Array left(matmul.left, memory);
  const Array right(matmul.right, memory);
  const Array output(matmul.output, memory);
  const int columns = matmul.output.rank() - 1;
  Index in_left;
  Index in_right;
  for_each_index(matmul.output.shape, [&](const Index& index) {
    in_left = in_right = index;
    double sum = 0;
    for (std::int64_t k = 0; k < left.extent(columns); ++k) {
      in_left[columns] = in_right[columns - 1] = k;
      sum += left.get(in_left) * right.get(in_right);
    }
    output.set(index, sum);
  });
}

}  // namespace impasto::reference
