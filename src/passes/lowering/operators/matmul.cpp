// MatMul, Gemm and Einsum.
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/einsum.h"

namespace impasto::lowering {
namespace {

Value multiply(const Call& call) { return matmul(call.input(0), call.weights(1)); }

Value matrix(const Value& x, bool is_transposed) {
  if (x.rank() != 2) fail("it takes matrices, not the shape {}", to_string(x.shape));
  return is_transposed ? transpose(x, {1, 0}) : x;
}

/// Returns the left operand of a Gemm, which may have any rank from opset 29 on.
Value left_operand(const Call& call) {
  const Value& x = call.input(0);
  if (call.opset() < 29) return matrix(x, call.flag("transA"));
  return call.flag("transA") && x.rank() > 1 ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Value gemm(const Call& call) {
  Value product =
      matmul(left_operand(call), matrix(call.weights(1), call.flag("transB"))) * call.float32("alpha", 1);
  const double beta = call.float32("beta", 1);
  if (!call.has_input(2) || beta == 0) return product;
  return product + expand(call.input(2), product.shape) * beta;
}

Value contraction(const Call& call) { return einsum(call.text("equation"), call.inputs()); }

constexpr auto kMatMulOperators = std::to_array<Operator>({
    {"Einsum", 12, Operator::kMany, "equation", contraction},
    {"Gemm", 1, 3, "alpha beta transA transB", gemm},
    {"MatMul", 1, 2, "", multiply},
});

}  // namespace

Operators matmul_operators() { return kMatMulOperators; }

}  // namespace impasto::lowering
