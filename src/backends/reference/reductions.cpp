// The primitives that sum along axes.
#include <algorithm>
#include <cmath>

#include "backends/reference/kernels.h"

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
  View group = reduce.input;  // The elements that make one output.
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

}  // namespace

void run(const Reduce& reduce, Memory memory) {
  if (is_real(reduce.input.type)) return reduce_as<double>(reduce, memory);
  if (reduce.input.type == DataType::UInt64) return reduce_as<std::uint64_t>(reduce, memory);
  reduce_as<std::int64_t>(reduce, memory);
}

void run(const Normalize& norm, Memory memory) {
  const Array input(norm.input, memory);
  const Shape map{input.extent(Row), input.extent(Column)};
  const NormFactors& factors = norm.factors;
  for_each_index({input.extent(Batch), input.extent(Channel)}, [&](const Index& plane) {
    const auto mean_of = [&](const auto& function) {
      double sum = 0;
      for_each_index(map, [&](const Index& pixel) {
        sum += function(input.get({plane[0], pixel[0], pixel[1], plane[1]}));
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

void run(const Softmax& softmax, Memory memory) {
  const Array input(softmax.input, memory);
  const Array output(softmax.output, memory);
  Shape rows = softmax.input.shape;
  std::vector<double> row(rows.back());
  rows.back() = 1;
  for_each_index(rows, [&](Index index) {
    std::int64_t& column = index.back();
    for (column = 0; column < std::ssize(row); ++column) row[column] = input.get(index);
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (double& value : row) sum += value = std::exp(value - largest);
    for (column = 0; column < std::ssize(row); ++column) output.set(index, row[column] / sum);
  });
}

void run(const MatMul& product, Memory memory) {
  const Array left(product.left, memory);
  const Array right(product.right, memory);
  const Array output(product.output, memory);
  const int columns = product.output.rank() - 1;
  Index in_left;
  Index in_right;
  for_each_index(product.output.shape, [&](const Index& index) {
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
