#include "backends/cuda/tensor_cores/simple_epilogue.h"

#include <algorithm>

#include "backends/cuda/convolution/half_store.h"

namespace impasto::cuda {
namespace {

/// Walks a formula in which each instruction changes the result of the one before.
class Matcher {
 public:
  explicit Matcher(const Convolution& conv) : conv_(conv) {}

  bool is_done() const { return position_ == std::ssize(conv_.epilogue.instructions); }

  void take_number(Op op, float& number) {
    const std::optional<Term> other = other_argument(op);
    if (!other || other->kind != Term::Kind::Number) return;
    number = static_cast<float>(other->number);
    ++position_;
  }

  template <class Test>
  void take_operand(Op op, const Test& suits, int& index) {
    const std::optional<Term> other = other_argument(op);
    if (!other || other->kind != Term::Kind::Input || other->index == 0 ||
        !suits(conv_.operands[other->index - 1]))
      return;
    index = other->index - 1;
    ++position_;
  }

 private:
  std::optional<Term> other_argument(Op op) const {
    if (is_done() || conv_.epilogue.instructions[position_].op != op) return std::nullopt;
    const auto& arguments = conv_.epilogue.instructions[position_].arguments;
    const Term value = position_ == 0 ? Term::input(0) : Term::result(position_ - 1);
    if (arguments[0] == value) return arguments[1];
    if (arguments[1] == value && op != Op::PRelu) return arguments[0];
    return std::nullopt;
  }

  const Convolution& conv_;
  int position_ = 0;
};

bool has_half_runs(const Upsampled& operand, int run) {
  return operand.upsample == 1 && operand.view.type == DataType::Float16 && has_vectors(operand.view, run);
}

bool is_per_channel(const Upsampled& operand) {
  return !varies_along(operand.view, Row) && !varies_along(operand.view, Column);
}

}  // namespace

std::optional<SimpleEpilogue> as_simple_epilogue(const Convolution& conv, int run) {
  const auto is_residual = [run](const Upsampled& operand) { return has_half_runs(operand, run); };
  SimpleEpilogue simple;
  Matcher matcher(conv);
  matcher.take_operand(Op::Add, is_residual, simple.residual_before);
  matcher.take_operand(Op::PRelu, is_per_channel, simple.slope_operand);
  if (simple.slope_operand < 0) matcher.take_number(Op::PRelu, simple.slope);
  matcher.take_number(Op::Max, simple.lowest);
  matcher.take_number(Op::Min, simple.highest);
  matcher.take_operand(Op::Add, is_residual, simple.residual_after);
  if (!matcher.is_done() || !has_vectors(conv.output, run)) return std::nullopt;
  return simple;
}

bool runs_in_halves(const Convolution& conv, int run) {
  const auto is_loadable = [run](const Upsampled& operand) {
    return has_half_runs(operand, run) ||
           (operand.view.strides[Row] == 0 && operand.view.strides[Column] == 0);
  };
  return conv.output.type == DataType::Float16 && has_vectors(conv.output, run) &&
         suits_halves(conv.epilogue) && std::ranges::all_of(conv.operands, is_loadable);
}

}  // namespace impasto::cuda
