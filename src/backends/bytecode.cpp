#include "backends/bytecode.h"

#include <algorithm>
#include <utility>

namespace impasto {
namespace {

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::Equal;
}

/// Follows what the two registers hold while it translates the instructions in order.
class ChainWriter {
 public:
  ChainWriter(const Expr& expr, FirstInput first_input) : formula_(expr), first_input_(first_input) {
    if (first_input == FirstInput::InRegister) value_ = ExprArg::input(0);
  }

  std::optional<Bytecode> write() {
    if (formula_.is_identity()) bring_to_value(ExprArg::input(0));
    for (const Instruction& instruction : formula_.instructions) {
      if (!(instruction.op == Op::Select ? write_select(instruction) : write(instruction)))
        return std::nullopt;
      value_ = ExprArg::result(position_++);
    }
    return std::move(chain_);
  }

 private:
  bool is_loadable(const ExprArg& term) const {
    if (term.kind == ExprArg::Kind::Input) return term.index > 0 || first_input_ == FirstInput::InMemory;
    return term.kind == ExprArg::Kind::Number;
  }

  /// Whether a register's content would be missed by the instructions from `first` on.
  bool is_needed(const std::optional<ExprArg>& term, int first) const {
    if (!term || is_loadable(*term)) return false;
    return std::any_of(
        formula_.instructions.begin() + first, formula_.instructions.end(), [&](const auto& later) {
          return std::count(later.arguments.begin(), later.arguments.begin() + arity(later.op), *term) > 0;
        });
  }

  /// Makes it safe to overwrite `value`, as far as the instructions from `first` on are concerned.
  bool protect_value(int first) {
    if (!is_needed(value_, first) || saved_ == value_) return true;
    if (is_needed(saved_, position_)) return false;
    save();
    return true;
  }

  void save() {
    chain_.push_back({BytecodeOp::Action::Save});
    saved_ = value_;
  }

  void swap() {
    chain_.push_back({BytecodeOp::Action::Swap});
    std::swap(value_, saved_);
  }

  bool bring_to_value(const ExprArg& term) {
    if (value_ == term) return true;
    if (saved_ == term) {
      swap();
      return true;
    }
    if (!protect_value(position_) || !append(BytecodeOp::Action::Load, Op::Identity, term)) return false;
    value_ = term;
    return true;
  }

  bool append(BytecodeOp::Action action, Op op, const ExprArg& operand) {
    if (saved_ == operand) {
      chain_.push_back({action, op, BytecodeOp::Operand::Saved});
      return true;
    }
    const auto kind =
        operand.kind == ExprArg::Kind::Number ? BytecodeOp::Operand::Number : BytecodeOp::Operand::Input;
    chain_.push_back({action, op, kind, operand.index, operand.number});
    return is_loadable(operand);
  }

  /// How well a term suits `value`: best if it is there already, worst if it is a number.
  int preference(const ExprArg& term) const {
    if (!is_loadable(term) && saved_ != value_ && is_needed(term, position_ + 1)) return 2;
    if (value_ == term) return 4;
    if (saved_ == term) return 3;
    return term.kind == ExprArg::Kind::Number ? 0 : 1;
  }

  bool write(const Instruction& instruction) {
    const auto& [op, arguments] = instruction;
    const bool reversed = arity(op) == 2 && preference(arguments[1]) > preference(arguments[0]);
    const ExprArg& first = arguments[reversed ? 1 : 0];
    const ExprArg& second = arguments[reversed ? 0 : 1];
    const bool squares = arity(op) == 2 && first == second;
    if (!bring_to_value(first) || !protect_value(squares ? position_ : position_ + 1)) return false;
    if (arity(op) == 1) {
      chain_.push_back({BytecodeOp::Action::Apply, op});
      return true;
    }
    return append(reversed && !commutes(op) ? BytecodeOp::Action::ApplyReversed : BytecodeOp::Action::Apply,
                  op, second);
  }

  bool write_select(const Instruction& instruction) {
    const auto& [condition, if_true, if_false] = instruction.arguments;
    if (saved_ != if_true) {
      if (!bring_to_value(if_true)) return false;
      if (saved_ == condition) {
        swap();
      } else if (is_needed(saved_, position_) && saved_ != value_) {
        return false;
      } else {
        save();
      }
    }
    if (value_ != condition) {
      if (is_needed(value_, position_) && value_ != saved_) return false;
      if (!append(BytecodeOp::Action::Load, Op::Identity, condition)) return false;
      value_ = condition;
    }
    return (value_ == saved_ || !is_needed(value_, position_ + 1)) &&
           append(BytecodeOp::Action::Apply, Op::Select, if_false);
  }

  const Expr& formula_;
  FirstInput first_input_;
  Bytecode chain_;
  int position_ = 0;
  std::optional<ExprArg> value_;
  std::optional<ExprArg> saved_;
};

}  // namespace

std::optional<Bytecode> to_bytecode(const Expr& expr, FirstInput first_input) {
  return ChainWriter(expr, first_input).write();
}

}  // namespace impasto
