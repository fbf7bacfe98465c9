#include "graph/operations/constants.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"
#include "base/resource_error.h"

namespace impasto {

Value filled(ProgramBuilder& builder, DataType type, const Shape& shape, double number) {
  element_count(shape);  // This throws if the shape is invalid or too large.
  Tensor tensor(type, {});
  store_element(tensor.bytes().data(), type, 0, number);
  return {broadcast(builder.constant(tensor), shape), &builder};
}

Value int64_vector(ProgramBuilder& builder, std::span<const std::int64_t> integers) {
  Tensor tensor = builder.new_tensor(DataType::Int64, {std::ssize(integers)});
  std::ranges::copy(integers, tensor.values<std::int64_t>().begin());
  return builder.constant(tensor);
}

Value iota(ProgramBuilder& builder, std::int64_t count) {
  Tensor tensor = builder.new_tensor(DataType::Int64, {count});
  const std::span<std::int64_t> values = tensor.values<std::int64_t>();
  std::iota(values.begin(), values.end(), std::int64_t{0});
  return builder.constant(tensor);
}

template <class T>
std::vector<T> read(const Value& value) {
  constexpr std::int64_t kMaxRead = std::int64_t{1} << 26;
  const std::int64_t count = value.count();
  if (count > kMaxRead)
    fail_for_resources("an input of shape {} is too large for what it stands for", to_string(value.shape));
  if (count == 0) return {};
  const Tensor elements = value.builder->tensor_of(value.builder->known(value));
  std::vector<T> result(count);
  const View view = with_rank(value, 1);
  const std::int64_t length = view.shape.back();
  with_element_type(view.type, [&]<class Stored>(Stored) {
    for (std::int64_t row = 0; row < count / length; ++row) {
      const Stored* first = reinterpret_cast<const Stored*>(elements.bytes().data()) + row_start(view, row);
      for (std::int64_t i = 0; i < length; ++i)
        result[row * length + i] = convert<T>(first[i * view.strides.back()]);
    }
  });
  return result;
}

template <class T>
T read_scalar(const Value& value) {
  if (value.count() != 1) fail("an input has shape {} where one number belongs", to_string(value.shape));
  return read<T>(value)[0];
}

template std::vector<float> read(const Value&);
template std::vector<double> read(const Value&);
template std::vector<std::int64_t> read(const Value&);
template double read_scalar(const Value&);
template std::int64_t read_scalar(const Value&);

std::optional<double> as_number(const Value& value) {
  if (!value.builder->is_foldable(value) || distinct_count(value) != 1) return std::nullopt;
  const auto number =
      load_element<double>(value.builder->tensor_of(value).bytes().data(), value.type, value.offset);
  if (!is_float(value.type) && std::abs(number) >= 0x1p53) return std::nullopt;
  return number;
}

}  // namespace impasto
