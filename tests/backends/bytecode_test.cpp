#include "backends/bytecode.h"

#include <algorithm>
#include <cmath>

#include "property.h"

namespace impasto {
namespace {

constexpr std::array kInputs = {0.0, -3.0, 5.0};
/// One of each kind: exact, so that the order of the arguments shows and nothing else does.
constexpr std::array kKinds = {Op::Neg, Op::Add, Op::Mul, Op::Sub, Op::PRelu, Op::Less, Op::Select};

Expr any_formula(int length) {
  Expr expr;
  for (int position = 0; position < length; ++position) {
    const auto any_term = [&] {
      const int kind = between(0, position > 0 ? 3 : 1);
      if (kind == 0) return ExprArg::constant(between(-2, 2));
      return kind == 1 ? ExprArg::input(between(0, 2)) : ExprArg::result(between(0, position - 1));
    };
    expr.instructions.push_back(
        {kKinds[between(0, kKinds.size() - 1)], {any_term(), any_term(), any_term()}});
  }
  return expr;
}

double value_of(const Expr& expr, const std::array<double, 3>& inputs) {
  std::vector<double> results;
  const auto read = [&](const ExprArg& term) {
    if (term.kind == ExprArg::Kind::Number) return term.number;
    return term.kind == ExprArg::Kind::Input ? inputs.at(term.index) : results.at(term.index);
  };
  for (const auto& [op, arguments] : expr.instructions)
    results.push_back(apply_op(op, read(arguments[0]), read(arguments[1]), read(arguments[2])));
  return read(expr.value());
}

/// Runs the links as chain.h defines them. What a chain may not read is NaN.
double value_of(const Bytecode& chain, std::array<double, 3> inputs, FirstInput first_input) {
  double value = NAN;
  double saved = NAN;
  if (first_input == FirstInput::InRegister) std::swap(value, inputs[0]);
  for (const BytecodeOp& link : chain) {
    const double operand = link.operand == BytecodeOp::Operand::Saved   ? saved
                           : link.operand == BytecodeOp::Operand::Input ? inputs.at(link.input)
                                                                        : link.number;
    RC_ASSERT(!std::isnan(operand));
    switch (link.action) {
      case BytecodeOp::Action::Apply:
        value = apply_op(link.op, value, link.op == Op::Select ? saved : operand, operand);
        break;
      case BytecodeOp::Action::ApplyReversed: value = apply_op(link.op, operand, value); break;
      case BytecodeOp::Action::Load: value = operand; break;
      case BytecodeOp::Action::Save: saved = value; break;
      case BytecodeOp::Action::Swap: std::swap(value, saved); break;
    }
  }
  return value;
}

RC_GTEST_PROP(Bytecode, GivesTheValueOfItsFormula, ()) {
  const Expr expr = any_formula(between(0, 5));
  for (const FirstInput first_input : {FirstInput::InMemory, FirstInput::InRegister}) {
    const std::optional<Bytecode> chain = to_bytecode(expr, first_input);
    if (first_input == FirstInput::InMemory && expr.instructions.size() <= 1) RC_ASSERT(chain.has_value());
    std::array inputs = kInputs;
    for (int turn = 0; chain && turn < 6; ++turn, std::ranges::next_permutation(inputs))
      RC_ASSERT(value_of(*chain, inputs, first_input) == value_of(expr, inputs));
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
