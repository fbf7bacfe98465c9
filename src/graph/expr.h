#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/scalar_ops.h"

namespace impasto {

/// An argument of an instruction.
struct ExprArg {
  enum class Kind : std::uint8_t { Number, Input, Result };

  Kind kind = Kind::Number;
  int index = 0;  ///< Of the input, or of the earlier instruction.
  double number = 0;

  static ExprArg constant(double number) { return {Kind::Number, 0, number}; }
  static ExprArg input(int index) { return {Kind::Input, index}; }
  static ExprArg result(int index) { return {Kind::Result, index}; }
  bool operator==(const ExprArg&) const = default;
};

struct Instruction {
  Op op = Op::Identity;
  std::array<ExprArg, 3> arguments;  ///< The first `arity(op)` count.

  bool operator==(const Instruction&) const = default;
};

/// An element-wise program. Its value is that of the last instruction or, if there is none, input 0.
struct Expr {
  std::vector<Instruction> instructions;

  bool operator==(const Expr&) const = default;
  bool is_identity() const { return instructions.empty(); }
  ExprArg value() const {
    return is_identity() ? ExprArg::input(0) : ExprArg::result(static_cast<int>(instructions.size()) - 1);
  }

  /// Appends an instruction and gives its result.
  ExprArg add(Op op, ExprArg a, ExprArg b = {}, ExprArg c = {});
  /// Appends all of `other`, with `inputs` in the place of its inputs, and gives its value.
  ExprArg add(const Expr& other, const std::vector<ExprArg>& inputs);
};

/// Such as "mul add max".
std::string to_string(const Expr& expr);

}  // namespace impasto
