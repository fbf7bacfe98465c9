#include "backends/bytecode.h"

#include <algorithm>
#include <utility>

namespace impasto {
namespace {

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::Equal;
}

/// Translates an expression's instructions in order, and tracks what the two registers hold.
class BytecodeCompiler {
 public:
  BytecodeCompiler(const Expr& expr, FirstInput first_input) : expr_(expr), first_input_(first_input) {
    if (first_input == FirstInput::InRegister) value_ = ExprArg::input(0);
  }

  std::optional<Bytecode> write() {
    if (expr_.is_identity()) bring_to_value(ExprArg::input(0));
    for (const Instruction& instruction : expr_.instructions) {
      if (!(instruction.op == Op::Select ? write_select(instruction) : write(instruction)))
        return std::nullopt;
      value_ = ExprArg::result(position_++);
    }
    return std::move(bytecode_);
  }

 private:
  bool is_loadable(const ExprArg& arg) const {
    if (arg.kind == ExprArg::Kind::Input) return arg.index > 0 || first_input_ == FirstInput::InMemory;
    return arg.kind == ExprArg::Kind::Number;
  }

  /// Returns whether the instructions from `first` on use `arg` and cannot load it again.
  bool is_needed(const std::optional<ExprArg>& arg, int first) const {
    if (!arg || is_loadable(*arg)) return false;
    return std::any_of(expr_.instructions.begin() + first, expr_.instructions.end(), [&](const auto& later) {
      return std::count(later.arguments.begin(), later.arguments.begin() + arity(later.op), *arg) > 0;
    });
  }

  /// Spills `value` to `saved` if the instructions from `first` on need it. Returns false if `saved` is live
  /// too.
  bool protect_value(int first) {
    if (!is_needed(value_, first) || saved_ == value_) return true;
    if (is_needed(saved_, position_)) return false;
    save();
    return true;
  }

  void save() {
    bytecode_.push_back({BytecodeOp::Action::Save});
    saved_ = value_;
  }

  void swap() {
    bytecode_.push_back({BytecodeOp::Action::Swap});
    std::swap(value_, saved_);
  }

  bool bring_to_value(const ExprArg& arg) {
    if (value_ == arg) return true;
    if (saved_ == arg) {
      swap();
      return true;
    }
    if (!protect_value(position_) || !append(BytecodeOp::Action::Load, Op::Identity, arg)) return false;
    value_ = arg;
    return true;
  }

  bool append(BytecodeOp::Action action, Op op, const ExprArg& operand) {
    if (saved_ == operand) {
      bytecode_.push_back({action, op, BytecodeOp::Operand::Saved});
      return true;
    }
    const auto kind =
        operand.kind == ExprArg::Kind::Number ? BytecodeOp::Operand::Number : BytecodeOp::Operand::Input;
    bytecode_.push_back({action, op, kind, operand.index, operand.number});
    return is_loadable(operand);
  }

  /// Ranks an argument as the one to hold in `value`: highest if it is there already, lowest for a constant.
  int preference(const ExprArg& arg) const {
    if (!is_loadable(arg) && saved_ != value_ && is_needed(arg, position_ + 1)) return 2;
    if (value_ == arg) return 4;
    if (saved_ == arg) return 3;
    return arg.kind == ExprArg::Kind::Number ? 0 : 1;
  }

  bool write(const Instruction& instruction) {
    const auto& [op, arguments] = instruction;
    const bool reversed = arity(op) == 2 && preference(arguments[1]) > preference(arguments[0]);
    const ExprArg& first = arguments[reversed ? 1 : 0];
    const ExprArg& second = arguments[reversed ? 0 : 1];
    const bool squares = arity(op) == 2 && first == second;
    if (!bring_to_value(first) || !protect_value(squares ? position_ : position_ + 1)) return false;
    if (arity(op) == 1) {
      bytecode_.push_back({BytecodeOp::Action::Apply, op});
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

  const Expr& expr_;
  FirstInput first_input_;
  Bytecode bytecode_;
  int position_ = 0;
  std::optional<ExprArg> value_;
  std::optional<ExprArg> saved_;
};

}  // namespace

std::optional<Bytecode> to_bytecode(const Expr& expr, FirstInput first_input) {
  return BytecodeCompiler(expr, first_input).write();
}

}  // namespace impasto
