#include "backends/bytecode.h"

#include <algorithm>
#include <cmath>

#include "property.h"

namespace impasto {
namespace {

constexpr std::array kInputs = {0.0, -3.0, 5.0};
/// One operation of each kind. All are exact, so only a wrong order of arguments changes the result.
constexpr std::array kKinds = {Op::Neg, Op::Add, Op::Mul, Op::Sub, Op::PRelu, Op::Less, Op::Select};

Expr any_expr(int length) {
  Expr expr;
  for (int position = 0; position < length; ++position) {
    const auto any_arg = [&] {
      const int kind = between(0, position > 0 ? 3 : 1);
      if (kind == 0) return ExprArg::constant(between(-2, 2));
      return kind == 1 ? ExprArg::input(between(0, 2)) : ExprArg::result(between(0, position - 1));
    };
    expr.instructions.push_back({kKinds[between(0, kKinds.size() - 1)], {any_arg(), any_arg(), any_arg()}});
  }
  return expr;
}

double value_of(const Expr& expr, const std::array<double, 3>& inputs) {
  std::vector<double> results;
  const auto read = [&](const ExprArg& arg) {
    if (arg.kind == ExprArg::Kind::Number) return arg.number;
    return arg.kind == ExprArg::Kind::Input ? inputs.at(arg.index) : results.at(arg.index);
  };
  for (const auto& [op, arguments] : expr.instructions)
    results.push_back(apply_op(op, read(arguments[0]), read(arguments[1]), read(arguments[2])));
  return read(expr.value());
}

/// Interprets bytecode as bytecode.h defines it. Values that the bytecode must not read are NaN.
double value_of(const Bytecode& bytecode, std::array<double, 3> inputs, FirstInput first_input) {
  double value = NAN;
  double saved = NAN;
  if (first_input == FirstInput::InRegister) std::swap(value, inputs[0]);
  for (const BytecodeOp& instruction : bytecode) {
    const double operand = instruction.operand == BytecodeOp::Operand::Saved   ? saved
                           : instruction.operand == BytecodeOp::Operand::Input ? inputs.at(instruction.input)
                                                                               : instruction.number;
    RC_ASSERT(!std::isnan(operand));
    switch (instruction.action) {
      case BytecodeOp::Action::Apply:
        value = apply_op(instruction.op, value, instruction.op == Op::Select ? saved : operand, operand);
        break;
      case BytecodeOp::Action::ApplyReversed: value = apply_op(instruction.op, operand, value); break;
      case BytecodeOp::Action::Load: value = operand; break;
      case BytecodeOp::Action::Save: saved = value; break;
      case BytecodeOp::Action::Swap: std::swap(value, saved); break;
    }
  }
  return value;
}

RC_GTEST_PROP(Bytecode, GivesTheValueOfItsExpression, ()) {
  const Expr expr = any_expr(between(0, 5));
  for (const FirstInput first_input : {FirstInput::InMemory, FirstInput::InRegister}) {
    const std::optional<Bytecode> bytecode = to_bytecode(expr, first_input);
    if (first_input == FirstInput::InMemory && expr.instructions.size() <= 1) RC_ASSERT(bytecode.has_value());
    std::array inputs = kInputs;
    for (int turn = 0; bytecode && turn < 6; ++turn, std::ranges::next_permutation(inputs))
      RC_ASSERT(value_of(*bytecode, inputs, first_input) == value_of(expr, inputs));
  }
}

TEST(Bytecode, HoldsTheUsualActivationsWithAResidual) {
  const ExprArg sum = ExprArg::input(0);
  Expr swish;
  swish.add(Op::Add, swish.add(Op::Mul, sum, swish.add(Op::Sigmoid, sum)), ExprArg::input(1));
  EXPECT_TRUE(to_bytecode(swish, FirstInput::InRegister));

  Expr gelu;
  const ExprArg erf = gelu.add(Op::Erf, gelu.add(Op::Div, sum, ExprArg::constant(std::sqrt(2))));
  gelu.add(Op::Mul, gelu.add(Op::Mul, sum, gelu.add(Op::Add, erf, ExprArg::constant(1))),
           ExprArg::constant(0.5));
  EXPECT_TRUE(to_bytecode(gelu, FirstInput::InRegister));
}

}  // namespace
}  // namespace impasto
