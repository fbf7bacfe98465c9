#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/scalar_ops.h"

namespace impasto {

/// An argument of an instruction.
struct Term {
  enum class Kind : std::uint8_t { Number, Input, Result };

  Kind kind = Kind::Number;
  int index = 0;  ///< Of the input, or of the earlier instruction.
  double number = 0;

  static Term constant(double number) { return {Kind::Number, 0, number}; }
  static Term input(int index) { return {Kind::Input, index}; }
  static Term result(int index) { return {Kind::Result, index}; }
  bool operator==(const Term&) const = default;
};

struct Instruction {
  Op op = Op::Identity;
  std::array<Term, 3> arguments;  ///< The first `arity(op)` count.
};

/// An element-wise program. Its value is that of the last instruction or, if there is none, input 0.
struct Formula {
  std::vector<Instruction> instructions;

  bool is_identity() const { return instructions.empty(); }
  Term value() const {
    return is_identity() ? Term::input(0) : Term::result(static_cast<int>(instructions.size()) - 1);
  }

  /// Appends an instruction and gives its result.
  Term add(Op op, Term a, Term b = {}, Term c = {});
  /// Appends all of `other`, with `inputs` in the place of its inputs, and gives its value.
  Term add(const Formula& other, const std::vector<Term>& inputs);
};

/// Such as "mul add max".
std::string to_string(const Formula& formula);

}  // namespace impasto
