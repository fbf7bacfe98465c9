#include "graph/expr.h"

#include <string_view>

namespace impasto {
namespace {

std::string_view name_of(Op op) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"identity",    "abs",  "neg",  "sign", "floor",   "ceil",      "round", "trunc",
       "nan-to-zero", "sqrt", "exp",  "log",  "sigmoid", "tanh",      "erf",   "softplus",
       "sin",         "cos",  "gelu", "silu", "mish",    "add",       "sub",   "mul",
       "div",         "min",  "max",  "pow",  "prelu",   "remainder", "equal", "less",
       "less-equal",  "and",  "or",   "xor",  "select"});
  static_assert(kNames.size() == static_cast<std::size_t>(Op::Select) + 1);
  return kNames[static_cast<std::size_t>(op)];
}

}  // namespace

ExprArg Expr::add(Op op, ExprArg a, ExprArg b, ExprArg c) {
  instructions.push_back({op, {a, b, c}});
  return value();
}

ExprArg Expr::add(const Expr& other, const std::vector<ExprArg>& inputs) {
  const int first = static_cast<int>(instructions.size());
  const auto translate = [&](const ExprArg& arg) {
    if (arg.kind == ExprArg::Kind::Input) return inputs[arg.index];
    return arg.kind == ExprArg::Kind::Result ? ExprArg::result(first + arg.index) : arg;
  };
  for (const auto& [op, arguments] : other.instructions) {
    add(op, translate(arguments[0]), translate(arguments[1]), translate(arguments[2]));
  }
  return translate(other.value());
}

std::string to_string(const Expr& expr) {
  std::string text;
  for (const Instruction& instruction : expr.instructions) {
    if (!text.empty()) text += ' ';
    text += name_of(instruction.op);
  }
  return text;
}

}  // namespace impasto
