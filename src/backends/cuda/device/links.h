#pragma once

#include <algorithm>

#include "backends/chain.h"
#include "base/elements.h"

namespace impasto::cuda {

constexpr int kMaxLinks = 32;

/// A chain as a kernel argument, with its numbers in the arithmetic type `T`.
template <class T>
struct Links {
  struct Entry {
    Link::Action action;
    Op op;
    Link::Operand operand;
    std::uint8_t input;
    T number;
  };

  Links() = default;
  /// The chain has at most `kMaxLinks` links.
  explicit Links(const Chain& chain) : count(static_cast<int>(chain.size())) {
    std::transform(chain.begin(), chain.end(), at, [](const Link& link) {
      return Entry{link.action, link.op, link.operand, static_cast<std::uint8_t>(link.input),
                   convert<T>(link.number)};
    });
  }

  int count = 0;
  Entry at[kMaxLinks]{};
};

/// The operations that a convolution's store takes. Each adds code to every convolution kernel.
constexpr bool suits_epilogue(Op op) {
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div || op == Op::Min || op == Op::Max ||
         op == Op::PRelu || op == Op::Sigmoid || op == Op::Tanh || op == Op::Erf || op == Op::Softplus ||
         op == Op::Gelu || op == Op::Silu || op == Op::Mish || op == Op::Round || op == Op::Trunc;
}

}  // namespace impasto::cuda
