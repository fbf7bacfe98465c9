// ONNX's element type codes (`TensorProto.DataType`), which files and attributes such as Cast's `to` use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "impasto/tensor.h"

namespace impasto {

constexpr std::int64_t kOnnxBfloat16 = 16;
constexpr std::int64_t kOnnxUInt4 = 21;
constexpr std::int64_t kOnnxInt4 = 22;

/// Returns nullopt for a type that `Tensor` cannot hold. bfloat16 maps to float32, which holds it exactly.
std::optional<DataType> from_onnx_type(std::int64_t code);
std::int64_t to_onnx_type(DataType type);

/// Names an unsupported type for the list of unsupported features, as in "element type string".
std::string unsupported_type(std::int64_t code);

}  // namespace impasto
