#pragma once

#include <algorithm>

#include "backends/bytecode.h"
#include "base/elements.h"

namespace impasto::cuda {

constexpr int kMaxLinks = 32;

/// The commonest links are told apart on the host, so that a kernel finds their code in one jump.
enum class Shortcut : std::uint8_t {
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

constexpr Shortcut shortcut_of(const BytecodeOp& link) {
  if (link.action == BytecodeOp::Action::Save) return Shortcut::Save;
  if (link.action == BytecodeOp::Action::Swap) return Shortcut::Swap;
  if (link.action != BytecodeOp::Action::Apply ||
      (arity(link.op) > 1 && link.operand != BytecodeOp::Operand::Number))
    return Shortcut::None;
  switch (link.op) {
    case Op::Add:
    case Op::Sub: return Shortcut::AddNumber;
    case Op::Mul: return Shortcut::MulNumber;
    case Op::Max: return Shortcut::MaxNumber;
    case Op::Min: return Shortcut::MinNumber;
    case Op::PRelu: return Shortcut::LeakyNumber;
    case Op::Sigmoid: return Shortcut::Sigmoid;
    case Op::Tanh: return Shortcut::Tanh;
    case Op::Erf: return Shortcut::Erf;
    case Op::Softplus: return Shortcut::Softplus;
    case Op::Gelu: return Shortcut::Gelu;
    case Op::Silu: return Shortcut::Silu;
    case Op::Mish: return Shortcut::Mish;
    default: return Shortcut::None;
  }
}

/// A chain as a kernel argument, with its numbers in the arithmetic type `T`.
template <class T>
struct Links {
  struct Entry {
    Shortcut shortcut;  ///< Only float32 has any. The number of a subtraction is then negated.
    BytecodeOp::Action action;
    Op op;
    BytecodeOp::Operand operand;
    int input;
    T number;
  };

  Links() = default;
  /// The chain has at most `kMaxLinks` links.
  explicit Links(const Bytecode& chain) : count(static_cast<int>(chain.size())) {
    std::transform(chain.begin(), chain.end(), at, [](const BytecodeOp& link) {
      const Shortcut shortcut = std::is_same_v<T, float> ? shortcut_of(link) : Shortcut::None;
      const bool negates = shortcut == Shortcut::AddNumber && link.op == Op::Sub;
      return Entry{shortcut,     link.action, link.op,
                   link.operand, link.input,  convert<T>(negates ? -link.number : link.number)};
    });
  }

  int count = 0;
  unsigned zero = 0;  ///< See `overwrite`.
  Entry at[kMaxLinks]{};
};

/// The operations that a convolution's store takes. Each adds code to every convolution kernel.
constexpr bool suits_epilogue(Op op) {
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div || op == Op::Min || op == Op::Max ||
         op == Op::PRelu || op == Op::Sigmoid || op == Op::Tanh || op == Op::Erf || op == Op::Softplus ||
         op == Op::Gelu || op == Op::Silu || op == Op::Mish || op == Op::Round || op == Op::Trunc;
}

}  // namespace impasto::cuda
