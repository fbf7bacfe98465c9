#include "backends/case.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"

namespace impasto {

std::vector<std::byte> poison(std::size_t bytes, std::uint8_t mark) {
  std::vector<std::byte> result(bytes, std::byte{0xFF});
  for (std::size_t at = 0; at < bytes; at += 2) result[at] = std::byte{mark} | std::byte{0x80};
  return result;
}

std::vector<std::int64_t> element_positions(const View& view) {
  std::vector<std::int64_t> positions{view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    std::vector<std::int64_t> longer;
    longer.reserve(positions.size() * view.shape[axis]);
    for (const std::int64_t position : positions) {
      for (std::int64_t i = 0; i < view.shape[axis]; ++i) longer.push_back(position + i * view.strides[axis]);
    }
    positions = std::move(longer);
  }
  return positions;
}

double Case::number(Values values) {
  return values.low + (values.high - values.low) * static_cast<double>(random_()) * 0x1p-32;
}

Arrangement Case::any_arrangement() {
  return one_of({Arrangement::Dense, Arrangement::Dense, Arrangement::Planar, Arrangement::Sliced,
                 Arrangement::Scattered});
}

DataType Case::any_type() { return static_cast<DataType>(between(0, static_cast<int>(DataType::UInt64))); }

DataType Case::activation_type() { return !one_in(5) && fp16_ ? DataType::Float16 : DataType::Float32; }

Shape Case::any_shape(int rank, std::int64_t limit) {
  Shape shape(rank);
  for (std::int64_t& extent : shape)
    extent = one_of({1, 2, 3, 4, 8, 16, 64, between(5, 40), between(41, 700)});
  while (std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{}) > static_cast<double>(limit)) {
    std::int64_t& extent = shape[between(0, rank - 1)];
    extent = divide_up(extent, 2);
  }
  return shape;
}

Tensor Case::tensor(const Shape& shape, Values values, DataType type) {
  Tensor result(type, shape);
  for (std::int64_t i = 0; i < result.count(); ++i)
    store_element(result.bytes().data(), type, i, number(values));
  return result;
}

View Case::place(DataType type, const Shape& shape, Arrangement arrangement, std::uint8_t mark) {
  const int rank = static_cast<int>(shape.size());
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  Shape starts(rank, 0);
  Shape steps(rank, 1);
  Shape whole = shape;
  if (arrangement == Arrangement::Planar && rank > 2)
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  if (arrangement == Arrangement::Sliced && rank > 0) {
    starts.back() = one_of({0, 3, 8, 16});
    whole.back() += starts.back() + one_of({1, 8, 16});
  }
  if (arrangement == Arrangement::Aligned && rank > 0) whole.back() = round_up(whole.back(), 8);
  for (int axis = 0; arrangement == Arrangement::Scattered && axis < rank; ++axis) {
    std::swap(order[axis], order[between(0, axis)]);
    steps[axis] = one_of({1, 1, 1, 2, -1});
    whole[axis] = (shape[axis] - 1) * std::abs(steps[axis]) + between(1, 2);
    starts[axis] = steps[axis] < 0 ? whole[axis] - 1 : 0;
  }

  View view = program_.allocate(type, whole, order);
  memory_.push_back(poison(program_.storages.back().bytes(), mark));
  for (int axis = 0; axis < rank; ++axis) view = sliced(view, axis, starts[axis], shape[axis], steps[axis]);
  return view;
}

View Case::input(const Shape& shape, Arrangement arrangement, Values values, std::optional<DataType> type) {
  View view = place(type ? *type : activation_type(), shape, arrangement, 1);
  for (const std::int64_t position : element_positions(view)) {
    const double value = number(values);
    store_element(memory_.back().data(), view.type, position,
                  is_float(view.type) ? value : std::round(value));
  }
  return view;
}

View Case::output(const Shape& shape, Arrangement arrangement, std::optional<DataType> type) {
  return place(type ? *type : activation_type(), shape, arrangement, 2);
}

View Case::indices(const Shape& shape, std::span<const std::int32_t> values) {
  View view = place(DataType::Int32, shape, Arrangement::Dense, 1);
  std::ranges::copy(std::as_bytes(values), memory_.back().begin());
  return view;
}

View Case::constant(const Shape& shape, Values values, DataType type) {
  const Tensor elements = tensor(shape, values, type);
  memory_.emplace_back(elements.bytes().begin(), elements.bytes().end());
  return program_.add_constant(elements);
}

NormScaleShift Case::norm_factors(std::int64_t batch, std::int64_t channels) {
  const auto group_size = static_cast<int>(std::gcd(channels, one_of({1, 1, 1, 2, 6, 16, 120})));
  return {constant({channels}, {0.5, 1.5}),
          constant({channels}),
          0.01F,
          output({batch, channels}, Arrangement::Dense, DataType::Float32),
          output({batch, channels}, Arrangement::Dense, DataType::Float32),
          group_size};
}

}  // namespace impasto
