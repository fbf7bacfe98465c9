#include "formats/lut.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "base/shape.h"

namespace impasto {
namespace {

constexpr std::int64_t kLutHeaderRows = 5;

[[noreturn]] void refuse_lut(const Tensor& tensor) {
  fail("a LUT is floats of shape [n, n, n, 3], or what read_lut gives, not {} {}", name_of(tensor.type()),
       to_string(tensor.shape()));
}

}  // namespace

Tensor Lut::packed() const {
  const Table plain;
  if (curves.size == 0 && cube.domain_min == plain.domain_min && cube.domain_max == plain.domain_max)
    return Tensor::floats({cube.size, cube.size, cube.size, 3}, cube.entries);
  std::vector<float> values{static_cast<float>(curves.size), static_cast<float>(cube.size), 0};
  for (const auto& row : {curves.domain_min, curves.domain_max, cube.domain_min, cube.domain_max})
    std::ranges::copy(row, std::back_inserter(values));
  for (const Table* table : {&curves, &cube}) std::ranges::copy(table->entries, std::back_inserter(values));
  return Tensor::floats({std::ssize(values) / 3, 3}, values);
}

Lut Lut::unpack(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const std::int64_t rows = shape.empty() ? 0 : shape[0];
  if (rows < 2 || !is_float(tensor.type())) refuse_lut(tensor);
  const Tensor floats = tensor.converted(DataType::Float32);
  const std::span<const float> values = floats.values<float>();
  if (shape == Shape{rows, rows, rows, 3})
    return {.cube = {.size = rows, .entries = {values.begin(), values.end()}}};

  if (shape != Shape{rows, 3} || rows <= kLutHeaderRows) refuse_lut(tensor);
  const auto is_size = [](double size) { return size == 0 || (size >= 2 && size == std::floor(size)); };
  const double length = values[0];
  const double side = values[1];
  if (!is_size(length) || !is_size(side) ||
      length + side * side * side != static_cast<double>(rows - kLutHeaderRows))
    refuse_lut(tensor);
  Lut lut{{.size = std::llround(length)}, {.size = std::llround(side)}};
  auto next = values.begin() + 3;
  for (Table* table : {&lut.curves, &lut.cube}) {
    for (float& bound : table->domain_min) bound = *next++;
    for (float& bound : table->domain_max) bound = *next++;
    if (!std::ranges::equal(table->domain_min, table->domain_max, std::less())) refuse_lut(tensor);
  }
  lut.curves.entries.assign(next, next + 3 * lut.curves.size);
  lut.cube.entries.assign(next + 3 * lut.curves.size, values.end());
  return lut;
}

}  // namespace impasto
