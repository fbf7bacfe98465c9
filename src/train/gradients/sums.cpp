// Gradients of products, reductions and norms.
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/convolutions.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "train/gradients/rules.h"

namespace impasto::train {
namespace {

using Kind = Reduce::Kind;

/// Leads from the result back to the input.
ConvParams reversed(ConvParams params) {
  for (ConvAxis* slide : {&params.rows, &params.columns}) std::swap(slide->input, slide->output);
  params.is_transposed = !params.is_transposed;
  return params;
}

Value with_outputs_as_inputs(const Value& weights) { return transpose(weights, {0, 4, 2, 3, 1}); }

Value transposed_matrices(const Value& x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

/// For each factor, the product of the others.
Value other_factors(const Value& x, const std::vector<int>& axes) {
  const Value is_zero = map(Op::Equal, x, 0);
  const Value nonzero = select(is_zero, 1, x);
  const Value zeros = cast(is_zero, x.type);
  return select(map(Op::Equal, reduce(Kind::Sum, zeros, axes), zeros),
                reduce(Kind::Product, nonzero, axes) / nonzero, 0);
}

}  // namespace

void differentiate(const Convolution& conv, Tape& tape) {
  const Value g = tape.gradient(conv.output);
  const Value x = tape.value(conv.sources[0].view);
  const Value weights = tape.value(conv.computed->view);
  const ConvParams& params = conv.computed->params;
  if (tape.wants(weights)) {
    tape.add(weights, params.is_transposed
                          ? with_outputs_as_inputs(correlate(g, x, reversed(params), conv.groups))
                          : correlate(x, g, params, conv.groups));
  }
  if (tape.wants(x)) tape.add(x, slide_over(g, with_outputs_as_inputs(weights), reversed(params)));
}

void differentiate(const MatMul& product, Tape& tape) {
  const Value g = tape.gradient(product.output);
  tape.add(product.left, matmul(g, transposed_matrices(tape.value(product.right))));
  tape.add(product.right, matmul(transposed_matrices(tape.value(product.left)), g));
}

void differentiate(const Reduce& fold, Tape& tape) {
  const Value g = tape.gradient(fold.output);
  const Value x = tape.value(fold.input);
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (g.shape[axis] == 1) axes.push_back(axis);
  }
  if (fold.kind == Kind::Sum) return tape.add(x, g);
  if (fold.kind == Kind::Mean)
    return tape.add(x, g * (static_cast<double>(g.count()) / static_cast<double>(x.count())));
  if (fold.kind == Kind::Product) return tape.add(x, g * other_factors(x, axes));
  const Value is_extreme = cast(map(Op::Equal, x, tape.value(fold.output)), x.type);
  tape.add(x, is_extreme * (g / reduce(Kind::Sum, is_extreme, axes)));
}

/// With `r` one over the deviation, `scale = gamma * r` and `shift = beta - mean * scale`.
void differentiate(const InstanceNormStats& norm, Tape& tape) {
  const Value x = tape.value(norm.input);
  const Value gamma = tape.value(norm.factors.gamma);
  const auto row = [&](double number) { return filled(*x.builder, DataType::Float32, gamma.shape, number); };
  const auto [r, offset] = norm_factors(x, row(1), row(0), norm.factors.epsilon);  // offset = -mean * r
  const Value of_shift = tape.gradient(norm.factors.shift);
  const Value of_gamma = tape.gradient(norm.factors.scale) * r + of_shift * offset;
  tape.add(broadcast(gamma, r.shape), of_gamma);
  tape.add(broadcast(norm.factors.beta, r.shape), of_shift);

  const Value share = gamma * r * (-1 / static_cast<double>(x.shape[Row] * x.shape[Column]));
  const auto per_image = [&](const Value& factor) {
    return reshape(factor, {x.shape[Batch], 1, 1, x.shape[Channel]});
  };
  tape.add(x, x * per_image(of_gamma * r * share) + per_image((of_gamma * offset + of_shift) * share));
}

void differentiate(const LayerNorm& norm, Tape& tape) {
  const Value g = tape.gradient(norm.output);
  const Value y = tape.value(norm.output);
  const auto mean = [](const Value& values) { return reduce(Kind::Mean, values, {values.rank() - 1}); };
  const auto centred = [&](const Value& values) { return norm.centers ? values - mean(values) : values; };
  const Value x = centred(tape.value(norm.input));
  tape.add(norm.input, (centred(g) - y * mean(g * y)) / map(Op::Sqrt, mean(x * x) + norm.epsilon));
}

void differentiate(const Softmax& step, Tape& tape) {
  const Value g = tape.gradient(step.output);
  const Value y = tape.value(step.output);
  tape.add(step.input, (g - reduce(Kind::Sum, g * y, {y.rank() - 1})) * y);
}

}  // namespace impasto::train
