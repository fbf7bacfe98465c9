// Exporters spell GELU, SiLU and Mish as `x` times a function of `x`, with the factors in any order.
#include <cmath>
#include <numbers>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// A term as a number times other terms.
struct Product {
  double coefficient = 1;
  std::vector<ExprArg> factors;
};

class ActivationNamer {
 public:
  explicit ActivationNamer(Expr expr) : formula_(std::move(expr)) {}

  Expr run() && {
    for (std::size_t index = 0; index < formula_.instructions.size(); ++index) {
      if (const std::optional<Instruction> named = as_activation(ExprArg::result(static_cast<int>(index))))
        formula_.instructions[index] = *named;
    }
    return without_unused();
  }

 private:
  const Instruction* definition(const ExprArg& term, Op op) const {
    const bool matches = term.kind == ExprArg::Kind::Result && formula_.instructions[term.index].op == op;
    return matches ? &formula_.instructions[term.index] : nullptr;
  }

  /// It looks through no more than `depth` products, which is all that the spellings have.
  Product product_of(const ExprArg& term, int depth = 2, const ExprArg& kept = {}) const {
    if (term.kind == ExprArg::Kind::Number) return {term.number};
    const Instruction* product = definition(term, Op::Mul);
    const Instruction* quotient = definition(term, Op::Div);
    if (depth == 0 || term == kept) return {1, {term}};
    if (quotient != nullptr && quotient->arguments[1].kind == ExprArg::Kind::Number) {
      Product result = product_of(quotient->arguments[0], depth - 1, kept);
      result.coefficient /= quotient->arguments[1].number;
      return result;
    }
    if (product == nullptr) return {1, {term}};
    Product result = product_of(product->arguments[0], depth - 1, kept);
    const Product other = product_of(product->arguments[1], depth - 1, kept);
    result.coefficient *= other.coefficient;
    result.factors.insert(result.factors.end(), other.factors.begin(), other.factors.end());
    return result;
  }

  /// The activation that has `gate` as a factor, and what that must be multiplied by beside `x`.
  std::optional<std::pair<Instruction, double>> activation_with(const ExprArg& gate) const {
    if (const Instruction* sigmoid = definition(gate, Op::Sigmoid))
      return {{{Op::Silu, sigmoid->arguments}, 1}};
    if (const Instruction* tanh = definition(gate, Op::Tanh)) {
      if (const Instruction* softplus = definition(tanh->arguments[0], Op::Softplus))
        return {{{Op::Mish, softplus->arguments}, 1}};
    }
    const Instruction* sum = definition(gate, Op::Add);
    if (sum == nullptr) return std::nullopt;
    const int one = sum->arguments[0] == ExprArg::constant(1) ? 0 : 1;
    const Instruction* erf = definition(sum->arguments[1 - one], Op::Erf);
    if (erf == nullptr || sum->arguments[one] != ExprArg::constant(1)) return std::nullopt;
    const Product argument = product_of(erf->arguments[0], 1);
    if (argument.factors.size() != 1 || std::abs(argument.coefficient * std::numbers::sqrt2 - 1) > 1e-6)
      return std::nullopt;
    return {{{Op::Gelu, {argument.factors[0]}}, 0.5}};
  }

  std::optional<Instruction> as_activation(const ExprArg& term) const {
    for (const ExprArg& gate : product_of(term).factors) {
      const auto found = activation_with(gate);
      if (!found) continue;
      const ExprArg& x = found->first.arguments[0];
      const Product product = product_of(term, 2, x);
      if (product.coefficient == found->second &&
          std::ranges::is_permutation(product.factors, std::array{x, gate}))
        return found->first;
    }
    return std::nullopt;
  }

  Expr without_unused() const {
    const std::vector<Instruction>& all = formula_.instructions;
    std::vector<bool> is_used(all.size());
    is_used.back() = true;
    for (std::size_t index = all.size(); index-- > 0;) {
      for (const ExprArg& term : std::span(all[index].arguments).first(arity(all[index].op))) {
        if (is_used[index] && term.kind == ExprArg::Kind::Result) is_used[term.index] = true;
      }
    }
    Expr result;
    std::vector<ExprArg> renamed(all.size());
    const auto translate = [&](const ExprArg& term) {
      return term.kind == ExprArg::Kind::Result ? renamed[term.index] : term;
    };
    for (std::size_t index = 0; index < all.size(); ++index) {
      const auto& [op, arguments] = all[index];
      if (is_used[index])
        renamed[index] =
            result.add(op, translate(arguments[0]), translate(arguments[1]), translate(arguments[2]));
    }
    return result;
  }

  Expr formula_;
};

}  // namespace

void name_activations(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* found = rewriter.get<Elementwise>(step);
    if (found == nullptr || found->arithmetic != DataType::Float32 || found->expr.instructions.size() < 2)
      continue;
    Elementwise map = *found;
    map.expr = ActivationNamer(std::move(map.expr)).run();
    if (map.expr.instructions.size() < found->expr.instructions.size() && rewriter.accepts(map))
      rewriter.replace(step, std::move(map));
  }
}

}  // namespace impasto
