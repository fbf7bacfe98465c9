#include "backends/cuda/convolution/half_store.h"

#include <cmath>

namespace impasto::cuda {

namespace {

/// A sigmoid ends in an addition anyway, so one that is shifted needs no second link.
void merge_sigmoid_shifts(Bytecode& chain) {
  for (auto link = chain.begin(); link != chain.end() && link + 1 != chain.end(); ++link) {
    if (shortcut_of(link[0]) != Shortcut::Sigmoid || shortcut_of(link[1]) != Shortcut::AddNumber) continue;
    link->number = link[1].op == Op::Sub ? -link[1].number : link[1].number;
    link = chain.erase(link + 1) - 1;
  }
}

}  // namespace

std::optional<Bytecode> to_half_chain(const std::optional<Gate>& gate, const Expr& expr) {
  std::optional<Bytecode> chain = to_bytecode(expr, FirstInput::InRegister);
  if (!chain || !suits_halves(expr)) return std::nullopt;
  if (gate) chain->insert(chain->begin(), {BytecodeOp::Action::Apply, Op::Mul, BytecodeOp::Operand::Saved});
  if (gate && gate->activation != Op::Identity) {
    Expr activation;
    activation.add(gate->activation, ExprArg::input(0));
    if (!suits_halves(activation)) return std::nullopt;
    chain->insert(chain->begin(), {BytecodeOp::Action::Apply, gate->activation});
  }
  merge_sigmoid_shifts(*chain);
  if (chain->size() > kMaxLinks) return std::nullopt;
  return chain;
}

VectorImage::VectorImage(const Dispatch& dispatch, const View& view)
    : data(dispatch.address(view)), type(view.type), repeats_channel(!varies_along(view, Channel)) {
  const auto stride = [&](ImageAxis axis) {
    return varies_along(view, axis) ? static_cast<int>(view.strides[axis]) : 0;
  };
  batch_stride = stride(Batch);
  row_stride = stride(Row);
  column_stride = stride(Column);
}

HalfStore::HalfStore(const Dispatch& dispatch, const Convolution& conv)
    : epilogue(to_half_chain(conv.gate, conv.epilogue).value_or(Bytecode{})),
      operand_count(static_cast<int>(conv.operands.size())),
      output(dispatch, conv.output),
      overflow(dispatch),
      rows(static_cast<int>(conv.result_rows())),
      columns(static_cast<int>(conv.result_columns())),
      channels(conv.output_channels()),
      stored_channels(channels + conv.spare_channels),
      is_gated(conv.gate.has_value()),
      activated_half(conv.gate.value_or(Gate{}).activated_half) {
  std::ranges::transform(conv.operands, operands,
                         [&](const Upsampled& operand) { return VectorImage(dispatch, operand.view); });
}

bool suits_halves(const Expr& expr) {
  return std::ranges::all_of(expr.instructions, [](const Instruction& instruction) {
    const Op op = instruction.op;
    // A large offset would cancel the digits of a half, and a tiny factor may be followed by a large one.
    const auto is_moderate = [op](const ExprArg& term) {
      const double size = std::abs(term.number);
      return term.kind != ExprArg::Kind::Number || size == 0 ||
             ((size >= 1.0 / 256 || op == Op::PRelu) && size <= 16);
    };
    if (!suits_epilogue(op) || op == Op::Div || op == Op::Round || op == Op::Trunc) return false;
    return op == Op::Min || op == Op::Max || std::ranges::all_of(instruction.arguments, is_moderate);
  });
}

bool fits_half_store(const Convolution& conv, int width) {
  const auto is_loadable = [width](const Upsampled& operand) {
    const View& view = operand.view;
    const bool has_vectors =
        view.type == DataType::Float16
            ? has_aligned_lines(view, width)
            : has_aligned_lines(view, 4) && !varies_along(view, Row) && !varies_along(view, Column);
    return operand.upsample == 1 && (!varies_along(view, Channel) || has_vectors);
  };
  return !conv.max_pool && !conv.norm && !conv.sum_factor && conv.output.type == DataType::Float16 &&
         has_aligned_lines(conv.output, width) && to_half_chain(conv.gate, conv.epilogue) &&
         std::ranges::all_of(conv.operands, is_loadable);
}

}  // namespace impasto::cuda
