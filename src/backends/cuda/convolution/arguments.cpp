#include "backends/cuda/convolution/arguments.h"

#include <bit>

namespace impasto::cuda {
namespace {

UpsampledRef refer_to(const Dispatch& dispatch, const Upsampled& image) {
  return {{dispatch, image.view}, std::countr_zero(static_cast<unsigned>(image.upsample))};
}

FactorRef refer_to(const Dispatch& dispatch, const std::optional<View>& factor) {
  if (!factor) return {};
  return {dispatch.address<float>(*factor), factor->strides[0], factor->strides[1]};
}

bool upsamples_by_shifting(const Upsampled& image) {
  return std::has_single_bit(static_cast<unsigned>(image.upsample));
}

}  // namespace

LoadArguments::LoadArguments(const Dispatch& dispatch, const Convolution& conv)
    : rows(static_cast<int>(conv.sources[0].rows())),
      columns(static_cast<int>(conv.sources[0].columns())),
      border(conv.border) {
  std::ranges::transform(conv.sources, sources, [&](const ConvolutionSource& source) {
    return SourceRef{refer_to(dispatch, source),       refer_to(dispatch, source.scale),
                     refer_to(dispatch, source.shift), source.negative_slope,
                     source.is_transformed(),          static_cast<int>(source.view.shape[Channel])};
  });
}

std::optional<Bytecode> to_epilogue_bytecode(const std::optional<Gate>& gate, const Expr& expr) {
  std::optional<Bytecode> bytecode = to_bytecode(expr, FirstInput::InRegister);
  if (!bytecode || !gate) return bytecode;
  bytecode->insert(bytecode->begin(), {BytecodeOp::Action::Apply, Op::Mul, BytecodeOp::Operand::Saved});
  if (gate->activation == Op::Identity) return bytecode;
  if (!suits_epilogue(gate->activation)) return std::nullopt;
  bytecode->insert(bytecode->begin(), {BytecodeOp::Action::Apply, gate->activation});
  return bytecode;
}

EpilogueArguments::EpilogueArguments(const Dispatch& dispatch, const Convolution& conv)
    : accumulator_scale(conv.accumulator_scale ? dispatch.address<float>(*conv.accumulator_scale) : nullptr),
      epilogue(to_epilogue_bytecode(conv.gate, conv.epilogue).value()),
      output(dispatch, conv.output),
      overflow(dispatch),
      rows(static_cast<int>(conv.result_rows())),
      columns(static_cast<int>(conv.result_columns())),
      channels(conv.output_channels()),
      row_phases(conv.rows.phases()),
      column_phases(conv.columns.phases()),
      is_gated(conv.gate.has_value()),
      activated_half(conv.gate.value_or(Gate{}).activated_half) {
  std::ranges::transform(conv.operands, operands,
                         [&](const Upsampled& operand) { return refer_to(dispatch, operand); });
}

bool fits_arguments(const Convolution& conv) {
  const auto fits_source = [](const Upsampled& source) {
    return is_pixel_type(source.view.type) && upsamples_by_shifting(source);
  };
  const auto fits_operand = [](const Upsampled& operand) {
    return (operand.view.type == DataType::Float32 || operand.view.type == DataType::Float16) &&
           upsamples_by_shifting(operand);
  };
  const auto fits_instruction = [](const Instruction& instruction) { return suits_epilogue(instruction.op); };
  const std::optional<Bytecode> bytecode = to_epilogue_bytecode(conv.gate, conv.epilogue);
  return bytecode && bytecode->size() <= kMaxBytecodeOps &&
         std::ranges::all_of(conv.epilogue.instructions, fits_instruction) &&
         conv.sources.size() <= kMaxSources && std::ranges::all_of(conv.sources, fits_source) &&
         conv.operands.size() <= kMaxOperands && std::ranges::all_of(conv.operands, fits_operand) &&
         is_pixel_type(conv.output.type);
}

}  // namespace impasto::cuda
