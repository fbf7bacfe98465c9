// The registry of supported operators. Each family keeps its rows beside the code that lowers them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/operations/arithmetic.h"
#include "passes/lowering/call.h"

namespace impasto::lowering {

constexpr int kNewestOpset = 29;

/// Returns the note that tells the user that a model of a later opset runs as `kNewestOpset`.
std::string newer_opset_note(int opset);

/// One version of an ONNX operator. It applies from the opset `since` until a later row of that name.
struct Operator {
  static constexpr int kMany = 1 << 20;

  std::string_view name;
  int since = 1;
  int inputs = 1;  ///< The max number of inputs.
  /// The attributes that `lower` supports, separated by spaces: `name` for any value, `name=a|b` for one of
  /// these strings, and `name=<type>` for an element type. A node with anything else is rejected when its
  /// model loads.
  std::string_view attributes;
  /// Lowers a node, and returns its first output or the result of `Call::with_outputs`.
  Value (*lower)(const Call& call) = nullptr;
  int outputs = 1;  ///< The max number of outputs.
};

/// One parsed entry of `Operator::attributes`.
struct AttributeRule {
  std::string_view name;
  bool is_type = false;
  std::vector<std::string_view> values;  ///< The allowed strings, or empty if any value is allowed.
};

std::vector<AttributeRule> attribute_rules(const Operator& row);

/// Lowers an operator that is one unary element-wise operation.
template <Op op>
Value unary(const Call& call) {
  return map(op, call.input(0));
}

using Operators = std::span<const Operator>;

Operators activation_operators();
Operators attention_operators();
Operators colour_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators deformable_operators();
Operators fourier_operators();
Operators grid_sample_operators();
Operators indexing_operators();
Operators logic_operators();
Operators math_operators();
Operators matmul_operators();
Operators movement_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators quantized_operators();
Operators random_operators();
Operators reduction_operators();
Operators resize_operators();
Operators retired_operators();
Operators sequence_operators();
Operators shape_operators();
Operators resample_operators();
Operators type_operators();
Operators unpooling_operators();

// The contrib operators that ONNX Runtime's optimiser and quantiser write, in operators/microsoft.
Operators microsoft_attention_operators();
Operators microsoft_fused_operators();
Operators microsoft_layout_operators();
Operators microsoft_quantized_operators();

struct Family {
  std::string_view title;
  Operators rows;
};

std::vector<Family> operator_families();

/// Returns the row for this operator in this opset, or null.
const Operator* find_operator(std::string_view name, int opset);

}  // namespace impasto::lowering
