#include "backends/cuda/convolution/half_store.h"

#include <cmath>

namespace impasto::cuda {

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
    : epilogue(to_chain(conv.epilogue, FirstInput::InRegister).value()),
      operand_count(static_cast<int>(conv.operands.size())),
      output(dispatch, conv.output),
      overflow(dispatch),
      rows(static_cast<int>(conv.result_rows())),
      columns(static_cast<int>(conv.result_columns())),
      channels(conv.output_channels()),
      is_gated(conv.gate.has_value()),
      gate(conv.gate.value_or(Gate{})) {
  std::ranges::transform(conv.operands, operands,
                         [&](const Upsampled& operand) { return VectorImage(dispatch, operand.view); });
}

bool suits_halves(const Formula& formula) {
  return std::ranges::all_of(formula.instructions, [](const Instruction& instruction) {
    const Op op = instruction.op;
    // A large offset would cancel the digits of a half, and a tiny factor may be followed by a large one.
    const auto is_moderate = [op](const Term& term) {
      const double size = std::abs(term.number);
      return term.kind != Term::Kind::Number || size == 0 ||
             ((size >= 1.0 / 256 || op == Op::PRelu) && size <= 16);
    };
    if (!suits_epilogue(op) || op == Op::Div || op == Op::Round || op == Op::Trunc) return false;
    return op == Op::Min || op == Op::Max || std::ranges::all_of(instruction.arguments, is_moderate);
  });
}

bool fits_half_store(const Convolution& conv, int width) {
  const auto is_loadable = [width](const Upsampled& operand) {
    const int alignment = operand.view.type == DataType::Float16 ? width : 4;
    return operand.upsample == 1 &&
           (!varies_along(operand.view, Channel) || has_aligned_lines(operand.view, alignment));
  };
  if (conv.gate) {
    const Op op = conv.gate->activation;
    if (op != Op::Identity && !suits_halves({{Instruction{op}}})) return false;
  }
  return !conv.max_pool && !conv.norm && conv.output.type == DataType::Float16 &&
         has_aligned_lines(conv.output, width) && suits_halves(conv.epilogue) &&
         std::ranges::all_of(conv.operands, is_loadable);
}

}  // namespace impasto::cuda
