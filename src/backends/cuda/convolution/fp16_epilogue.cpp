#include "backends/cuda/convolution/fp16_epilogue.h"

#include <cmath>

namespace impasto::cuda {

namespace {

/// Fuses the addition of a constant into the sigmoid before it, which ends in an addition anyway.
void merge_sigmoid_shifts(Bytecode& bytecode) {
  for (auto instruction = bytecode.begin();
       instruction != bytecode.end() && instruction + 1 != bytecode.end(); ++instruction) {
    if (fast_op_of(instruction[0]) != FastOp::Sigmoid || fast_op_of(instruction[1]) != FastOp::AddNumber)
      continue;
    instruction->number = instruction[1].op == Op::Sub ? -instruction[1].number : instruction[1].number;
    instruction = bytecode.erase(instruction + 1) - 1;
  }
}

}  // namespace

std::optional<Bytecode> to_fp16_bytecode(const std::optional<Gate>& gate, const Expr& expr) {
  std::optional<Bytecode> bytecode = to_epilogue_bytecode(gate, expr);
  if (!bytecode || !suits_fp16(expr)) return std::nullopt;
  if (gate && gate->activation != Op::Identity && !suits_fp16({{{gate->activation, {ExprArg::input(0)}}}}))
    return std::nullopt;
  merge_sigmoid_shifts(*bytecode);
  if (bytecode->size() > kMaxBytecodeOps) return std::nullopt;
  return bytecode;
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

Fp16EpilogueArguments::Fp16EpilogueArguments(const Dispatch& dispatch, const Convolution& conv)
    : epilogue(to_fp16_bytecode(conv.gate, conv.epilogue).value_or(Bytecode{})),
      operand_count(static_cast<int>(conv.operands.size())),
      output(dispatch, conv.output),
      overflow(dispatch),
      rows(static_cast<int>(conv.result_rows())),
      columns(static_cast<int>(conv.result_columns())),
      channels(conv.output_channels()),
      stored_channels(channels + conv.padding_channels),
      is_gated(conv.gate.has_value()),
      activated_half(conv.gate.value_or(Gate{}).activated_half) {
  std::ranges::transform(conv.operands, operands,
                         [&](const Upsampled& operand) { return VectorImage(dispatch, operand.view); });
}

bool suits_fp16(const Expr& expr) {
  return std::ranges::all_of(expr.instructions, [](const Instruction& instruction) {
    const Op op = instruction.op;
    // A large offset would cancel fp16's significant digits, and a tiny factor may be followed by a large
    // one.
    const auto is_moderate = [op](const ExprArg& argument) {
      const double size = std::abs(argument.number);
      return argument.kind != ExprArg::Kind::Number || size == 0 ||
             ((size >= 1.0 / 256 || op == Op::PRelu) && size <= 16);
    };
    if (!suits_epilogue(op) || op == Op::Div || op == Op::Round || op == Op::Trunc) return false;
    return op == Op::Min || op == Op::Max || std::ranges::all_of(instruction.arguments, is_moderate);
  });
}

bool fits_fp16_epilogue(const Convolution& conv, int width) {
  const auto is_loadable = [width](const Upsampled& operand) {
    const View& view = operand.view;
    const bool has_vectors =
        view.type == DataType::Float16
            ? has_aligned_lines(view, width)
            : has_aligned_lines(view, 4) && !varies_along(view, Row) && !varies_along(view, Column);
    return operand.upsample == 1 && (!varies_along(view, Channel) || has_vectors);
  };
  return !conv.max_pool && !conv.norm && !conv.accumulator_scale && conv.output.type == DataType::Float16 &&
         has_aligned_lines(conv.output, width) && to_fp16_bytecode(conv.gate, conv.epilogue) &&
         std::ranges::all_of(conv.operands, is_loadable);
}

}  // namespace impasto::cuda
