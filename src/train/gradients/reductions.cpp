// Gradients of the primitives that reduce over an axis: convolution, matrix multiplication, reductions, norms
// and softmax.
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/convolutions.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "train/gradients/rules.h"

namespace impasto::train {
namespace {

using Kind = Reduce::Kind;

/// Returns the parameters of the backward-data convolution, which maps the output back to the input.
ConvParams reversed(ConvParams params) {
  for (ConvAxis* axis : {&params.rows, &params.columns}) std::swap(axis->input, axis->output);
  params.is_transposed = !params.is_transposed;
  return params;
}

Value swap_in_out_channels(const Value& weights) { return transpose(weights, {0, 4, 2, 3, 1}); }

Value transposed_matrices(const Value& x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

/// Returns, for each element, the product of the other elements along `axes`. It allows for zeros.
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
  if (tape.requires_grad(weights)) {
    tape.add(weights, params.is_transposed
                          ? swap_in_out_channels(conv_backward_weights(g, x, reversed(params), conv.groups))
                          : conv_backward_weights(x, g, params, conv.groups));
  }
  if (tape.requires_grad(x)) tape.add(x, conv_forward(g, swap_in_out_channels(weights), reversed(params)));
}

void differentiate(const MatMul& step, Tape& tape) {
  const Value g = tape.gradient(step.output);
  tape.add(step.left, matmul(g, transposed_matrices(tape.value(step.right))));
  tape.add(step.right, matmul(transposed_matrices(tape.value(step.left)), g));
}

void differentiate(const Reduce& step, Tape& tape) {
  const Value g = tape.gradient(step.output);
  const Value x = tape.value(step.input);
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (g.shape[axis] == 1) axes.push_back(axis);
  }
  if (step.kind == Kind::Sum) return tape.add(x, g);
  if (step.kind == Kind::Mean)
    return tape.add(x, g * (static_cast<double>(g.count()) / static_cast<double>(x.count())));
  if (step.kind == Kind::Product) return tape.add(x, g * other_factors(x, axes));
  const Value is_extreme = cast(map(Op::Equal, x, tape.value(step.output)), x.type);
  tape.add(x, is_extreme * (g / reduce(Kind::Sum, is_extreme, axes)));
}

/// The forward step computes `scale = gamma * r` and `shift = beta - mean * scale`, where `r` is the
/// reciprocal of the standard deviation.
void differentiate(const InstanceNormStats& norm, Tape& tape) {
  const Value x = tape.value(norm.input);
  const Value gamma = tape.value(norm.factors.gamma);
  const int group_size = norm.factors.group_size;
  const auto row = [&](double number) { return filled(*x.builder, DataType::Float32, gamma.shape, number); };
  const auto [r, offset] =
      instance_norm_stats(x, row(1), row(0), norm.factors.epsilon, group_size);  // offset = -mean * r
  const Value grad_shift = tape.gradient(norm.factors.shift);
  const Value grad_gamma = tape.gradient(norm.factors.scale) * r + grad_shift * offset;
  tape.add(broadcast(gamma, r.shape), grad_gamma);
  tape.add(broadcast(norm.factors.beta, r.shape), grad_shift);

  const Value coefficient = r * (-1 / static_cast<double>(x.shape[Row] * x.shape[Column]));
  const auto per_image = [&](Value factor) {
    factor = factor * gamma;
    if (group_size > 1) {
      const Shape members{x.shape[Batch], x.shape[Channel] / group_size, group_size};
      factor = expand(reduce(Kind::Mean, reshape(factor, members), {2}), members);
    }
    return reshape(factor, {x.shape[Batch], 1, 1, x.shape[Channel]});
  };
  tape.add(x, x * per_image(grad_gamma * r * coefficient) +
                  per_image((grad_gamma * offset + grad_shift) * coefficient));
}

void differentiate(const LayerNorm& norm, Tape& tape) {
  const Value g = tape.gradient(norm.output);
  const Value y = tape.value(norm.output);
  const auto mean = [](const Value& values) { return reduce(Kind::Mean, values, {values.rank() - 1}); };
  const auto centred = [&](const Value& values) { return norm.centers ? values - mean(values) : values; };
  const Value x = centred(tape.value(norm.input));
  const Value deviation = map(Op::Sqrt, mean(x * x) + norm.epsilon);
  tape.add(norm.input,
           (norm.keeps_mean ? g - x / deviation * mean(g * y) : centred(g) - y * mean(g * y)) / deviation);
}

void differentiate(const Softmax& step, Tape& tape) {
  const Value g = tape.gradient(step.output);
  const Value y = tape.value(step.output);
  tape.add(step.input, (g - reduce(Kind::Sum, g * y, {y.rank() - 1})) * y);
}

}  // namespace impasto::train
