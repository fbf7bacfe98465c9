// Compiles element-wise expressions to bytecode for an accumulator machine with two registers. No register is
// chosen by a run-time index, so a kernel can interpret the bytecode on a whole tile that stays in the
// processor's registers.
#pragma once

#include <optional>
#include <vector>

#include "graph/expr.h"

namespace impasto {

/// One bytecode instruction, which updates the registers `value` and `saved`.
struct BytecodeOp {
  enum class Action : std::uint8_t {
    Apply,          ///< `value = op(value, operand)`, or `op(value)`; `Select` is `value ? saved : operand`.
    ApplyReversed,  ///< `value = op(operand, value)`. A commutative operation never uses it.
    Load,           ///< `value = operand`
    Save,           ///< `saved = value`
    Swap,           ///< Exchanges `value` and `saved`.
  };
  enum class Operand : std::uint8_t { None, Number, Input, Saved };

  Action action = Action::Apply;
  Op op = Op::Identity;
  Operand operand = Operand::None;
  int input = 0;
  double number = 0;
};

/// A bytecode program. Its result is `value` after the last instruction.
using Bytecode = std::vector<BytecodeOp>;

enum class FirstInput {
  InMemory,    ///< Input 0 is in memory like the others, and the bytecode starts with a `Load`.
  InRegister,  ///< Input 0 starts in `value` and is never an operand, as with a convolution's accumulator.
};

/// Returns nothing if the expression needs more than two registers. A single instruction on inputs in memory
/// always compiles.
std::optional<Bytecode> to_bytecode(const Expr& expr, FirstInput first_input);

}  // namespace impasto
