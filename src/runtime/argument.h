// What queued work reads and writes.
#pragma once

#include <span>
#include <variant>

#include "backends/backend.h"
#include "impasto/device.h"

namespace impasto {

/// A plane of the caller's texture, as a tensor whose first axis is its rows.
struct Surface {
  DataType type = DataType::UInt8;
  Shape shape;
  PitchedMemory rows;

  std::size_t row_bytes() const { return element_count(shape) / shape[0] * size_of(type); }
};

using Argument = std::variant<Tensor, DeviceTensor, Surface>;
using Arguments = std::vector<Argument>;

Argument argument_of(const AnyTensor& tensor);
Arguments arguments_of(std::span<const AnyTensor> tensors);
/// The same device tensor, or a copy of a host one.
Argument snapshot(const AnyTensor& tensor);

template <class... Kinds>
DataType type_of(const std::variant<Kinds...>& tensor) {
  return std::visit(Overloaded{[](const Surface& surface) { return surface.type; },
                               [](const auto& other) { return other.type(); }},
                    tensor);
}

template <class... Kinds>
const Shape& shape_of(const std::variant<Kinds...>& tensor) {
  return *std::visit(Overloaded{[](const Surface& surface) { return &surface.shape; },
                                [](const auto& other) { return &other.shape(); }},
                     tensor);
}

/// Where its elements lie, if they have addresses and no gaps.
std::optional<PitchedMemory> dense_rows_of(const Argument& argument);

/// Tensors become surfaces over their elements, which neither own those nor order the work on them.
Arguments as_surfaces(Arguments arguments);

/// Refuses outputs of other types or shapes.
void check_outputs(const std::vector<TensorInfo>& expected, std::span<const Argument> outputs);

}  // namespace impasto
