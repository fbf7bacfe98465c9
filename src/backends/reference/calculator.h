#pragma once

#include <vector>

#include "base/elements.h"
#include "graph/expr.h"

namespace impasto::reference {

/// Works out a formula for one element at a time, in the arithmetic of `T`.
template <class T>
class Calculator {
 public:
  Calculator(const Expr& expr, std::size_t input_count)
      : formula_(expr), inputs_(input_count), results_(expr.instructions.size()) {}

  void set_input(std::size_t index, T value) { inputs_[index] = value; }

  T result() {
    for (std::size_t index = 0; index < results_.size(); ++index) {
      const auto& [op, arguments] = formula_.instructions[index];
      const auto argument = [&, count = arity(op), &terms = arguments](int position) {
        return position < count ? value_of(terms[position]) : T{0};
      };
      results_[index] = apply_op<T>(op, argument(0), argument(1), argument(2));
    }
    return value_of(formula_.value());
  }

 private:
  T value_of(const ExprArg& term) const {
    if (term.kind == ExprArg::Kind::Number) return convert<T>(term.number);
    return term.kind == ExprArg::Kind::Input ? inputs_[term.index] : results_[term.index];
  }

  const Expr& formula_;
  std::vector<T> inputs_;
  std::vector<T> results_;
};

}  // namespace impasto::reference
