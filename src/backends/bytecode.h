// Formulas for a machine with two registers. A kernel can interpret that form on a whole tile at a time while
// the tile stays in the processor's registers, since no register is ever chosen by a run-time index.
#pragma once

#include <optional>
#include <vector>

#include "graph/expr.h"

namespace impasto {

/// Changes the registers `value` and `saved`.
struct BytecodeOp {
  enum class Action : std::uint8_t {
    Apply,          ///< `value = op(value, operand)`, or `op(value)`; `Select` is `value ? saved : operand`.
    ApplyReversed,  ///< `value = op(operand, value)`; never for an operation that commutes.
    Load,           ///< `value = operand`
    Save,           ///< `saved = value`
    Swap,           ///< Exchanges the two.
  };
  enum class Operand : std::uint8_t { None, Number, Input, Saved };

  Action action = Action::Apply;
  Op op = Op::Identity;
  Operand operand = Operand::None;
  int input = 0;
  double number = 0;
};

/// The result is `value` after the last link.
using Bytecode = std::vector<BytecodeOp>;

enum class FirstInput {
  InMemory,    ///< Like the others. The chain starts with a `Load`.
  InRegister,  ///< It is `value` at the start and no link names it, as with a convolution's sum.
};

/// Empty if the formula needs more registers. One instruction on inputs in memory never does.
std::optional<Bytecode> to_bytecode(const Expr& expr, FirstInput first_input);

}  // namespace impasto
