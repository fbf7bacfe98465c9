// Lowers an operator that is defined in terms of others, such as a fused or a quantised one.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "passes/lowering/operator_table.h"

namespace impasto::lowering {

/// Lowers the ONNX operator `op` with these inputs and attributes, and returns its first output.
Value lower_as(const Call& call, std::string_view op, const std::vector<std::optional<Value>>& inputs,
               const Attributes& attributes = {}, int opset = kNewestOpset);

/// Lowers the node as the ONNX operator `op`, with which it shares its first inputs and its attributes.
Value lower_as(const Call& call, std::string_view op);

}  // namespace impasto::lowering
