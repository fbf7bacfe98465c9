#pragma once

#include <vector>

#include "base/elements.h"
#include "graph/expr.h"

namespace impasto::reference {

/// Evaluates an expression for one element at a time, in the arithmetic of `T`.
template <class T>
class ExprEvaluator {
 public:
  ExprEvaluator(const Expr& expr, std::size_t input_count)
      : expr_(expr), inputs_(input_count), results_(expr.instructions.size()) {}

  void set_input(std::size_t index, T value) { inputs_[index] = value; }

  T result() {
    for (std::size_t index = 0; index < results_.size(); ++index) {
      const auto& [op, arguments] = expr_.instructions[index];
      const auto argument = [&, count = arity(op), &args = arguments](int position) {
        return position < count ? value_of(args[position]) : T{0};
      };
      results_[index] = apply_op<T>(op, argument(0), argument(1), argument(2));
    }
    return value_of(expr_.value());
  }

 private:
  T value_of(const ExprArg& arg) const {
    if (arg.kind == ExprArg::Kind::Number) return convert<T>(arg.number);
    return arg.kind == ExprArg::Kind::Input ? inputs_[arg.index] : results_[arg.index];
  }

  const Expr& expr_;
  std::vector<T> inputs_;
  std::vector<T> results_;
};

}  // namespace impasto::reference
