#include "passes/fusion/affine.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"

namespace impasto {
namespace {

std::optional<ChannelFactor> factor_of(const ExprArg& arg, const Elementwise& map, const Program& program) {
  const std::int64_t channels = map.output.shape[Channel];
  if (arg.kind == ExprArg::Kind::Number)
    return ChannelFactor{std::vector(channels, static_cast<float>(arg.number))};
  if (arg.kind == ExprArg::Kind::Result) return std::nullopt;

  const View& view = map.inputs[arg.index];
  if (varies_along(view, Row) || varies_along(view, Column)) return std::nullopt;
  if (!program.is_constant(view) || varies_along(view, Batch)) {
    if (view.type != DataType::Float32) return std::nullopt;
    return ChannelFactor{.computed = View{view.storage,
                                          view.type,
                                          view.offset,
                                          {view.shape[Batch], channels},
                                          {view.strides[Batch], view.strides[Channel]}}};
  }
  const void* elements = program.storages[view.storage].constant->bytes().data();
  ChannelFactor factor{std::vector<float>(channels)};
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    factor.known[channel] =
        load_element<float>(elements, view.type, view.offset + channel * view.strides[Channel]);
  }
  return factor;
}

/// Sets `target = op(target, operand)`. Returns false unless both are known and the results are finite.
bool combine(ChannelFactor& target, Op op, const ChannelFactor& operand) {
  if (target.computed || operand.computed) return false;
  std::ranges::transform(target.known, operand.known, target.known.begin(),
                         [op](float a, float b) { return apply_op(op, a, b); });
  return std::ranges::all_of(target.known, [](float value) { return std::isfinite(value); });
}

/// Extends `affine` by `value = op(value, operand)`. Returns false if the result has another form.
bool extend(ChannelAffine& affine, Op op, const ChannelFactor& operand) {
  if (affine.negative_slope != 1) return false;
  if (operand.computed) {
    const bool is_first_scale = op == Op::Mul && affine.scale.is_always(1);
    if (!affine.shift.is_always(0) || !(is_first_scale || op == Op::Add)) return false;
    (is_first_scale ? affine.scale : affine.shift) = operand;
    return true;
  }
  switch (op) {
    case Op::Add:
    case Op::Sub: return combine(affine.shift, op, operand);
    case Op::Mul:
    case Op::Div: return combine(affine.scale, op, operand) && combine(affine.shift, op, operand);
    case Op::Max: affine.negative_slope = 0; return operand.is_always(0);
    case Op::PRelu: affine.negative_slope = operand.known[0]; return operand.is_always(operand.known[0]);
    default: return false;
  }
}

}  // namespace

bool ChannelFactor::is_always(float value) const {
  return !computed && std::ranges::all_of(known, [value](float each) { return each == value; });
}

std::optional<ChannelAffine> as_channel_affine(const Elementwise& map, int image, const Program& program) {
  if (map.arithmetic != DataType::Float32) return std::nullopt;
  const std::int64_t channels = map.output.shape[Channel];
  ChannelAffine affine{map.inputs[image], {std::vector(channels, 1.0F)}, {std::vector(channels, 0.0F)}};

  ExprArg value = ExprArg::input(image);
  int position = 0;
  for (const auto& [op, arguments] : map.expr.instructions) {
    const bool commutes = op == Op::Add || op == Op::Mul || op == Op::Max;
    const int side = commutes && arguments[1] == value ? 1 : 0;
    if (arity(op) != 2 || arguments[side] != value || arguments[1 - side] == ExprArg::input(image))
      return std::nullopt;
    const std::optional<ChannelFactor> operand = factor_of(arguments[1 - side], map, program);
    if (!operand || !extend(affine, op, *operand)) return std::nullopt;
    value = ExprArg::result(position++);
  }
  return affine;
}

}  // namespace impasto
