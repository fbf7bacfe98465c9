#pragma once

#include <algorithm>

#include "backends/bytecode.h"
#include "base/elements.h"

namespace impasto::cuda {

constexpr int kMaxBytecodeOps = 32;

/// The most common instructions, which the host decodes so that the interpreter dispatches them in one jump.
enum class FastOp : std::uint8_t {
  None,
  Save,
  Swap,
  AddNumber,
  MulNumber,
  MaxNumber,
  MinNumber,
  LeakyNumber,
  Sigmoid,
  Tanh,
  Erf,
  Softplus,
  Gelu,
  Silu,
  Mish,
};

constexpr FastOp fast_op_of(const BytecodeOp& instruction) {
  if (instruction.action == BytecodeOp::Action::Save) return FastOp::Save;
  if (instruction.action == BytecodeOp::Action::Swap) return FastOp::Swap;
  if (instruction.action != BytecodeOp::Action::Apply ||
      (arity(instruction.op) > 1 && instruction.operand != BytecodeOp::Operand::Number))
    return FastOp::None;
  switch (instruction.op) {
    case Op::Add:
    case Op::Sub: return FastOp::AddNumber;
    case Op::Mul: return FastOp::MulNumber;
    case Op::Max: return FastOp::MaxNumber;
    case Op::Min: return FastOp::MinNumber;
    case Op::PRelu: return FastOp::LeakyNumber;
    case Op::Sigmoid: return FastOp::Sigmoid;
    case Op::Tanh: return FastOp::Tanh;
    case Op::Erf: return FastOp::Erf;
    case Op::Softplus: return FastOp::Softplus;
    case Op::Gelu: return FastOp::Gelu;
    case Op::Silu: return FastOp::Silu;
    case Op::Mish: return FastOp::Mish;
    default: return FastOp::None;
  }
}

/// Bytecode as a kernel argument, with its immediates in the arithmetic type `T`.
template <class T>
struct DeviceBytecode {
  struct Entry {
    /// `None` unless `T` is float. A subtraction becomes `AddNumber` with a negated immediate.
    FastOp fast_op;
    BytecodeOp::Action action;
    Op op;
    BytecodeOp::Operand operand;
    int input;
    T number;
  };

  DeviceBytecode() = default;
  /// `bytecode` has at most `kMaxBytecodeOps` instructions.
  explicit DeviceBytecode(const Bytecode& bytecode) : count(static_cast<int>(bytecode.size())) {
    std::transform(bytecode.begin(), bytecode.end(), at, [](const BytecodeOp& instruction) {
      const FastOp fast_op = std::is_same_v<T, float> ? fast_op_of(instruction) : FastOp::None;
      const bool negates = fast_op == FastOp::AddNumber && instruction.op == Op::Sub;
      return Entry{fast_op,           instruction.action,
                   instruction.op,    instruction.operand,
                   instruction.input, convert<T>(negates ? -instruction.number : instruction.number)};
    });
  }

  int count = 0;
  unsigned zero = 0;  ///< A zero that the compiler cannot see, for `overwrite`.
  Entry at[kMaxBytecodeOps]{};
};

/// Returns whether a convolution's epilogue supports the operation. Each one adds code to every convolution
/// kernel.
constexpr bool suits_epilogue(Op op) {
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div || op == Op::Min || op == Op::Max ||
         op == Op::PRelu || op == Op::Sigmoid || op == Op::Tanh || op == Op::Erf || op == Op::Softplus ||
         op == Op::Gelu || op == Op::Silu || op == Op::Mish || op == Op::Round || op == Op::Trunc;
}

}  // namespace impasto::cuda
