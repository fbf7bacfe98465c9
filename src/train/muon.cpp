#include "train/muon.h"

#include <cmath>

#include "backends/reference/reference_backend.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/movement.h"

namespace impasto::train {
namespace {

/// Brings the singular values of a matrix, which has no more rows than columns, to between about 0.7 and 1.2.
/// The coefficients of this Newton-Schulz iteration trade convergence for a steep slope at 0.
Value newton_schulz(const Value& matrix) {
  constexpr int kIterations = 5;
  constexpr double kTiny = 1e-30;
  Value x = matrix / map(Op::Sqrt, reduce(Reduce::Kind::Sum, matrix * matrix, {0, 1}) + kTiny);
  for (int i = 0; i < kIterations; ++i) {
    const Value gram = matmul(x, transpose(x, {1, 0}));
    x = x * 3.4445 + matmul(gram * -4.775 + matmul(gram, gram) * 2.0315, x);
  }
  return x;
}

}  // namespace

std::optional<Shape> muon_matrix(const Shape& weight) {
  if (weight.empty() || weight[0] == 1 || weight[0] == element_count(weight)) return std::nullopt;
  return Shape{weight[0], element_count(weight) / weight[0]};
}

Program orthogonalization(std::span<const Shape> matrices, int planar_channel_limit) {
  // Adam's updates have about this root mean square, so one learning rate serves both optimisers.
  constexpr double kUpdateSize = 0.2;
  ProgramBuilder builder(evaluate_reference, planar_channel_limit, ProgramBuilder::Purpose::Training);
  for (const Shape& shape : matrices) {
    const Value momentum = builder.add_input("momentum", DataType::Float32, shape, nullptr);
    const AxisOrder to_wide = shape[0] > shape[1] ? AxisOrder{1, 0} : AxisOrder{0, 1};
    const double scale = kUpdateSize * std::sqrt(std::max(shape[0], shape[1]));
    builder.add_output(transpose(newton_schulz(transpose(momentum, to_wide)), to_wide) * scale,
                       DataType::Float32);
  }
  return std::move(builder).finish();
}

}  // namespace impasto::train
