// The inputs and outputs of queued work: host tensors, device tensors and texture planes.
#pragma once

#include <span>
#include <variant>

#include "backends/backend.h"
#include "impasto/device.h"

namespace impasto {

/// A plane of the caller's texture, viewed as a tensor whose first axis is the row.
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
/// Returns a device tensor as it is, and a deep copy of a host tensor, which the caller may then overwrite.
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

/// Returns the memory of the argument's elements if they are addressable and contiguous.
std::optional<PitchedMemory> dense_rows_of(const Argument& argument);

/// Replaces each tensor with a surface over its elements. A surface neither owns its memory nor tracks
/// fences.
Arguments as_surfaces(Arguments arguments);

/// Throws unless `outputs` match `expected` in number, types and shapes.
void check_outputs(const std::vector<TensorInfo>& expected, std::span<const Argument> outputs);

}  // namespace impasto
