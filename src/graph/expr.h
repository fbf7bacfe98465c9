// Element-wise expressions in SSA form, which element-wise steps and convolution epilogues evaluate.

#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/scalar_ops.h"

namespace impasto {

/// An argument of an instruction: a literal number, an input of the expression, or an earlier result.
struct ExprArg {
  enum class Kind : std::uint8_t { Number, Input, Result };

  Kind kind = Kind::Number;
  int index = 0;  ///< The index of the input, or of the earlier instruction.
  double number = 0;

  static ExprArg constant(double number) { return {Kind::Number, 0, number}; }
  static ExprArg input(int index) { return {Kind::Input, index}; }
  static ExprArg result(int index) { return {Kind::Result, index}; }
  bool operator==(const ExprArg&) const = default;
};

struct Instruction {
  Op op = Op::Identity;
  std::array<ExprArg, 3> arguments;  ///< Only the first `arity(op)` arguments are used.

  bool operator==(const Instruction&) const = default;
};

/// An element-wise expression. Its value is the result of the last instruction, or input 0 if there is none.
struct Expr {
  std::vector<Instruction> instructions;

  bool operator==(const Expr&) const = default;
  bool is_identity() const { return instructions.empty(); }
  ExprArg value() const {
    return is_identity() ? ExprArg::input(0) : ExprArg::result(static_cast<int>(instructions.size()) - 1);
  }

  /// Appends an instruction and returns its result.
  ExprArg add(Op op, ExprArg a, ExprArg b = {}, ExprArg c = {});
  /// Inlines `other`, with `inputs` substituted for its inputs, and returns its value.
  ExprArg add(const Expr& other, const std::vector<ExprArg>& inputs);
};

/// Lists the operations of an expression, as in "mul add max".
std::string to_string(const Expr& expr);

}  // namespace impasto
