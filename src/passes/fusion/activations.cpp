// Matches decomposed GELU, SiLU and Mish. Exporters write each as `x` times a function of `x`, with the
// factors in any order.
#include <cmath>
#include <numbers>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// A value written as a coefficient times other values.
struct Product {
  double coefficient = 1;
  std::vector<ExprArg> factors;
};

class ActivationMatcher {
 public:
  explicit ActivationMatcher(Expr expr) : expr_(std::move(expr)) {}

  Expr run() && {
    for (std::size_t index = 0; index < expr_.instructions.size(); ++index) {
      if (const std::optional<Instruction> named = as_activation(ExprArg::result(static_cast<int>(index))))
        expr_.instructions[index] = *named;
    }
    return without_unused();
  }

 private:
  const Instruction* definition(const ExprArg& arg, Op op) const {
    const bool matches = arg.kind == ExprArg::Kind::Result && expr_.instructions[arg.index].op == op;
    return matches ? &expr_.instructions[arg.index] : nullptr;
  }

  /// Flattens `arg` into a product, and leaves `kept` unexpanded. It looks through at most `depth` levels,
  /// which covers every known decomposition.
  Product product_of(const ExprArg& arg, int depth = 2, const ExprArg& kept = {}) const {
    if (arg.kind == ExprArg::Kind::Number) return {arg.number};
    const Instruction* product = definition(arg, Op::Mul);
    const Instruction* quotient = definition(arg, Op::Div);
    if (depth == 0 || arg == kept) return {1, {arg}};
    if (quotient != nullptr && quotient->arguments[1].kind == ExprArg::Kind::Number) {
      Product result = product_of(quotient->arguments[0], depth - 1, kept);
      result.coefficient /= quotient->arguments[1].number;
      return result;
    }
    if (product == nullptr) return {1, {arg}};
    Product result = product_of(product->arguments[0], depth - 1, kept);
    const Product other = product_of(product->arguments[1], depth - 1, kept);
    result.coefficient *= other.coefficient;
    result.factors.insert(result.factors.end(), other.factors.begin(), other.factors.end());
    return result;
  }

  /// Returns the activation that has `gate` as a factor, and the coefficient `c` for which it equals `c * x *
  /// gate`.
  std::optional<std::pair<Instruction, double>> activation_with(const ExprArg& gate) const {
    if (const Instruction* sigmoid = definition(gate, Op::Sigmoid))
      return {{{Op::Silu, sigmoid->arguments}, 1}};
    if (const Instruction* tanh = definition(gate, Op::Tanh)) {
      if (const Instruction* softplus = definition(tanh->arguments[0], Op::Softplus))
        return {{{Op::Mish, softplus->arguments}, 1}};
    }
    const Instruction* sum = definition(gate, Op::Add);
    if (sum == nullptr) return std::nullopt;
    // GELU's gate is `c * erf(x / sqrt(2)) + c`.
    const int number = sum->arguments[0].kind == ExprArg::Kind::Number ? 0 : 1;
    const Product term = product_of(sum->arguments[1 - number], 1);
    const Instruction* erf = term.factors.size() == 1 ? definition(term.factors[0], Op::Erf) : nullptr;
    if (erf == nullptr || sum->arguments[number] != ExprArg::constant(term.coefficient)) return std::nullopt;
    const Product argument = product_of(erf->arguments[0], 1);
    if (argument.factors.size() != 1 || std::abs(argument.coefficient * std::numbers::sqrt2 - 1) > 1e-6)
      return std::nullopt;
    return {{{Op::Gelu, {argument.factors[0]}}, 0.5 / term.coefficient}};
  }

  std::optional<Instruction> as_activation(const ExprArg& arg) const {
    for (const ExprArg& gate : product_of(arg).factors) {
      const auto found = activation_with(gate);
      if (!found) continue;
      const ExprArg& x = found->first.arguments[0];
      const Product product = product_of(arg, 2, x);
      if (product.coefficient == found->second &&
          std::ranges::is_permutation(product.factors, std::array{x, gate}))
        return found->first;
    }
    return std::nullopt;
  }

  Expr without_unused() const {
    const std::vector<Instruction>& all = expr_.instructions;
    std::vector<bool> is_used(all.size());
    is_used.back() = true;
    for (std::size_t index = all.size(); index-- > 0;) {
      for (const ExprArg& arg : std::span(all[index].arguments).first(arity(all[index].op))) {
        if (is_used[index] && arg.kind == ExprArg::Kind::Result) is_used[arg.index] = true;
      }
    }
    Expr result;
    std::vector<ExprArg> renamed(all.size());
    const auto translate = [&](const ExprArg& arg) {
      return arg.kind == ExprArg::Kind::Result ? renamed[arg.index] : arg;
    };
    for (std::size_t index = 0; index < all.size(); ++index) {
      const auto& [op, arguments] = all[index];
      if (is_used[index])
        renamed[index] =
            result.add(op, translate(arguments[0]), translate(arguments[1]), translate(arguments[2]));
    }
    return result;
  }

  Expr expr_;
};

}  // namespace

void match_activations(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* found = rewriter.get<Elementwise>(step);
    if (found == nullptr || found->arithmetic != DataType::Float32 || found->expr.instructions.size() < 2)
      continue;
    Elementwise map = *found;
    map.expr = ActivationMatcher(std::move(map.expr)).run();
    if (map.expr.instructions.size() < found->expr.instructions.size() && rewriter.accepts(map))
      rewriter.replace(step, std::move(map));
  }
}

}  // namespace impasto
