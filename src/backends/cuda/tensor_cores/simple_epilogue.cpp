#include "backends/cuda/tensor_cores/simple_epilogue.h"

#include <algorithm>

#include "backends/cuda/convolution/fp16_epilogue.h"

namespace impasto::cuda {
namespace {

bool has_fp16_runs(const Upsampled& operand, int run) {
  return operand.upsample == 1 && operand.view.type == DataType::Float16 && has_vectors(operand.view, run);
}

}  // namespace

std::optional<SimpleEpilogue> as_simple_epilogue(const Convolution& conv, int run) {
  if (!has_vectors(conv.output, run)) return std::nullopt;
  return match_simple_epilogue(conv, [run](const Upsampled& operand) { return has_fp16_runs(operand, run); });
}

bool runs_in_fp16(const Convolution& conv, int run) {
  const auto is_loadable = [run](const Upsampled& operand) {
    return has_fp16_runs(operand, run) ||
           (operand.view.strides[Row] == 0 && operand.view.strides[Column] == 0);
  };
  return conv.output.type == DataType::Float16 && has_vectors(conv.output, run) &&
         suits_fp16(conv.epilogue) && std::ranges::all_of(conv.operands, is_loadable);
}

}  // namespace impasto::cuda
