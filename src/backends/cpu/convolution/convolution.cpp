// Chooses the algorithm for each convolution with a cost model. There is no autotuning.
#include <algorithm>

#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

bool is_depthwise(const Convolution& conv) {
  return conv.groups > 1 && conv.groups == conv.input_channels() && conv.groups == conv.filter_channels();
}

Proposal cheapest(const ConvProblem& problem) {
  const Convolution& conv = problem.conv;
  std::vector<Proposal> proposals;
  if (conv.layer_norm || conv.gate) {
    (is_depthwise(conv) ? propose_depthwise : propose_direct)(problem, proposals);
  } else {
    for (const auto propose : {propose_direct, propose_depthwise, propose_dot_product, propose_planar,
                               propose_winograd, propose_amx})
      propose(problem, proposals);
  }
  return *std::ranges::min_element(proposals, {}, &Proposal::cost);
}

/// Returns whether a fused layer norm or gate pays. Only the direct and depthwise algorithms support them,
/// and others may be faster in bf16, for few outputs, or for filters larger than 1x1.
bool suits_norm_and_gate(const Convolution& conv, Precision precision) {
  // A gated tile's accumulators all stay in cache, so more outputs would leave it too few pixels.
  constexpr int kMaxGatedOutputs = 256;
  const auto is_upsampled = [](const Upsampled& operand) { return operand.upsample > 1; };
  if (conv.gate &&
      (conv.filter_channels() > kMaxGatedOutputs || conv.max_pool || conv.norm ||
       conv.operands.size() + 1 >= kMaxBytecodeInputs || std::ranges::any_of(conv.operands, is_upsampled)))
    return false;
  return (is_depthwise(conv) && !conv.layer_norm) ||
         (conv.is_pointwise() && conv.groups == 1 && precision != Precision::Bf16 &&
          conv.output_channels() > PlanarConvArgs::kMaxOutputs);
}

}  // namespace

bool accepts(const Convolution& conv, Precision precision) {
  if (conv.hidden || ((conv.layer_norm || conv.gate) && !suits_norm_and_gate(conv, precision))) return false;
  if (conv.operands.size() >= kMaxBytecodeInputs || !to_bytecode(conv.epilogue, FirstInput::InRegister))
    return false;
  // Pooling needs adjacent pixels, which the tiles of a dilated convolution do not have.
  if (conv.max_pool && (conv.rows.dilation > 1 || conv.columns.dilation > 1)) return false;
  return !conv.norm || is_float(conv.output.type);
}

bool prefers_phases(const Convolution& conv, const Machine& machine, Precision precision) {
  return !cheapest({conv, machine, precision}).folds_upsampling;
}

std::unique_ptr<Kernel> compile(const Convolution& conv, const Setup& setup) {
  return cheapest({conv, *setup.machine, setup.context.precision}).build(conv, setup);
}

}  // namespace impasto::cpu
