#include "passes/simple_epilogue.h"

namespace impasto {
namespace {

/// Walks an expression in which each instruction changes the result of the one before.
class EpilogueMatcher {
 public:
  explicit EpilogueMatcher(const Convolution& conv) : conv_(conv) {}

  bool is_done() const { return position_ == std::ssize(conv_.epilogue.instructions); }

  void take_number(Op op, float& number) {
    const std::optional<ExprArg> other = other_argument(op);
    if (!other || other->kind != ExprArg::Kind::Number) return;
    number = static_cast<float>(other->number);
    ++position_;
  }

  template <class Test>
  void take_operand(Op op, const Test& suits, int& index) {
    const std::optional<ExprArg> other = other_argument(op);
    if (!other || other->kind != ExprArg::Kind::Input || other->index == 0 ||
        !suits(conv_.operands[other->index - 1]))
      return;
    index = other->index - 1;
    ++position_;
  }

 private:
  std::optional<ExprArg> other_argument(Op op) const {
    if (is_done() || conv_.epilogue.instructions[position_].op != op) return std::nullopt;
    const auto& arguments = conv_.epilogue.instructions[position_].arguments;
    const ExprArg value = position_ == 0 ? ExprArg::input(0) : ExprArg::result(position_ - 1);
    if (arguments[0] == value) return arguments[1];
    if (arguments[1] == value && op != Op::PRelu) return arguments[0];
    return std::nullopt;
  }

  const Convolution& conv_;
  int position_ = 0;
};

bool is_per_channel(const Upsampled& operand) {
  return !varies_along(operand.view, Row) && !varies_along(operand.view, Column);
}

}  // namespace

std::optional<SimpleEpilogue> match_simple_epilogue(
    const Convolution& conv, const std::function<bool(const Upsampled&)>& is_residual) {
  SimpleEpilogue simple;
  EpilogueMatcher matcher(conv);
  matcher.take_operand(Op::Add, is_residual, simple.residual_before);
  matcher.take_operand(Op::PRelu, is_per_channel, simple.slope_operand);
  if (simple.slope_operand < 0) matcher.take_number(Op::PRelu, simple.slope);
  matcher.take_number(Op::Max, simple.lowest);
  matcher.take_number(Op::Min, simple.highest);
  matcher.take_operand(Op::Add, is_residual, simple.residual_after);
  return matcher.is_done() ? std::optional(simple) : std::nullopt;
}

}  // namespace impasto
