#include "backends/chain.h"

#include <algorithm>
#include <cmath>

#include "property.h"

namespace impasto {
namespace {

constexpr std::array kInputs = {0.0, -3.0, 5.0};
/// One of each kind: exact, so that the order of the arguments shows and nothing else does.
constexpr std::array kKinds = {Op::Neg, Op::Add, Op::Mul, Op::Sub, Op::PRelu, Op::Less, Op::Select};

Formula any_formula(int length) {
  Formula formula;
  for (int position = 0; position < length; ++position) {
    const auto any_term = [&] {
      const int kind = between(0, position > 0 ? 3 : 1);
      if (kind == 0) return Term::constant(between(-2, 2));
      return kind == 1 ? Term::input(between(0, 2)) : Term::result(between(0, position - 1));
    };
    formula.instructions.push_back(
        {kKinds[between(0, kKinds.size() - 1)], {any_term(), any_term(), any_term()}});
  }
  return formula;
}

double value_of(const Formula& formula, const std::array<double, 3>& inputs) {
  std::vector<double> results;
  const auto read = [&](const Term& term) {
    if (term.kind == Term::Kind::Number) return term.number;
    return term.kind == Term::Kind::Input ? inputs.at(term.index) : results.at(term.index);
  };
  for (const auto& [op, arguments] : formula.instructions)
    results.push_back(apply_op(op, read(arguments[0]), read(arguments[1]), read(arguments[2])));
  return read(formula.value());
}

/// Runs the links as chain.h defines them. What a chain may not read is NaN.
double value_of(const Chain& chain, std::array<double, 3> inputs, FirstInput first_input) {
  double value = NAN;
  double saved = NAN;
  if (first_input == FirstInput::InRegister) std::swap(value, inputs[0]);
  for (const Link& link : chain) {
    const double operand = link.operand == Link::Operand::Saved   ? saved
                           : link.operand == Link::Operand::Input ? inputs.at(link.input)
                                                                  : link.number;
    RC_ASSERT(!std::isnan(operand));
    switch (link.action) {
      case Link::Action::Apply:
        value = apply_op(link.op, value, link.op == Op::Select ? saved : operand, operand);
        break;
      case Link::Action::ApplyReversed: value = apply_op(link.op, operand, value); break;
      case Link::Action::Load: value = operand; break;
      case Link::Action::Save: saved = value; break;
      case Link::Action::Swap: std::swap(value, saved); break;
    }
  }
  return value;
}

RC_GTEST_PROP(Chain, GivesTheValueOfItsFormula, ()) {
  const Formula formula = any_formula(between(0, 5));
  for (const FirstInput first_input : {FirstInput::InMemory, FirstInput::InRegister}) {
    const std::optional<Chain> chain = to_chain(formula, first_input);
    if (first_input == FirstInput::InMemory && formula.instructions.size() <= 1) RC_ASSERT(chain.has_value());
    std::array inputs = kInputs;
    for (int turn = 0; chain && turn < 6; ++turn, std::ranges::next_permutation(inputs))
      RC_ASSERT(value_of(*chain, inputs, first_input) == value_of(formula, inputs));
  }
}

TEST(Chain, HoldsTheUsualActivationsWithAResidual) {
  const Term sum = Term::input(0);
  Formula swish;
  swish.add(Op::Add, swish.add(Op::Mul, sum, swish.add(Op::Sigmoid, sum)), Term::input(1));
  EXPECT_TRUE(to_chain(swish, FirstInput::InRegister));

  Formula gelu;
  const Term erf = gelu.add(Op::Erf, gelu.add(Op::Div, sum, Term::constant(std::sqrt(2))));
  gelu.add(Op::Mul, gelu.add(Op::Mul, sum, gelu.add(Op::Add, erf, Term::constant(1))), Term::constant(0.5));
  EXPECT_TRUE(to_chain(gelu, FirstInput::InRegister));
}

}  // namespace
}  // namespace impasto
